"""Compiles kernels with Numba. Without it, or with NUMBA_DISABLE_JIT=1, they run as plain Python and start at once."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """For a function that makes no array. One with a private name can be called only from another."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0" or find_spec("numba") is None:
        return function
    from numba import njit

    is_private = function.__name__.startswith("_")
    # Reference counting of the arrays would take longer than the work, and unused entry points double the compile time.
    shortcuts = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": is_private}
    return cast(Function, njit(function, cache=not is_private, **_known(shortcuts), **options))


def _known(options: dict[str, bool]) -> dict[str, Any]:
    """Numba does not promise to keep these options. They only save time, so one that has gone is left out."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
