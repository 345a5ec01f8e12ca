"""How kernels are compiled."""

import numba

kernel = numba.njit(
    cache=True,
    nogil=True,
    error_model="numpy",
    # Not all of fast math: with "reassoc" or "nnan", a NaN passes np.isfinite.
    fastmath={"contract", "arcp", "afn"},
)
