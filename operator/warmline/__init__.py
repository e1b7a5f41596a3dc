"""Warmline, a Kubernetes autoscaler for GPU inference. Of its Python names, only those here are public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warmline.autoscaler import Autoscaler, Pod

__all__ = ["Autoscaler", "Pod"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # The decision needs NumPy and pydantic, which `warmline --help` must not wait for.
    if name not in __all__:
        raise AttributeError(f"module 'warmline' has no attribute {name!r}")
    from warmline import autoscaler

    return getattr(autoscaler, name)
