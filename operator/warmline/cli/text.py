from collections.abc import Collection, Sequence

from warmline.wording import printable, printable_block

__all__ = ["columns", "printable", "printable_block"]


def columns(rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> str:
    """The columns that are not set to the `left` are set to the right."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    formats = [f"{'<' if at in left else '>'}{width}" for at, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
