"""How kernels are compiled."""

import functools
from collections.abc import Callable
from typing import Any

import numba

# Not all of fast math: with "reassoc" or "nnan", a NaN passes np.isfinite.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "arcp", "afn"}}


def kernel(function: Callable[..., Any], inline: str = "never") -> Any:
    try:
        return numba.njit(function, cache=True, inline=inline, **_OPTIONS)
    except RuntimeError:  # No folder is writable, so it is compiled at every start.
        return numba.njit(function, inline=inline, **_OPTIONS)


inlined = functools.partial(kernel, inline="always")
"""For a kernel's helpers: a call that passes arrays would count references to them."""
