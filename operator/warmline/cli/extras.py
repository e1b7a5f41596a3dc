from warmline.tools.values import require_extra

__all__ = ["require_extra"]
