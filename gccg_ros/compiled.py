"""How kernels are compiled."""

import functools

import numba

_compiled = functools.partial(
    numba.njit,
    cache=True,
    nogil=True,
    error_model="numpy",
    # Not all of fast math: with "reassoc" or "nnan", a NaN passes np.isfinite.
    fastmath={"contract", "arcp", "afn"},
)
kernel = _compiled()
inlined = _compiled(inline="always")
"""For a kernel's helpers: a call that passes arrays would count references to them."""
