from warmline.tools.values import duration_s, parse_share, read_duration_s, read_share, require_extra

__all__ = ["duration_s", "parse_share", "read_duration_s", "read_share", "require_extra"]
