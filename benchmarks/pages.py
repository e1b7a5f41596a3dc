"""Puts a benchmark's tables into the manual, so that no figure is copied by hand."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = (DOCS / "benchmarks.md", DOCS / "reference/results.md")

# What is judged, its target, its result, and whether the target is met.
Verdict = tuple[str, str, str, bool]


def hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)$", cpu_info.read_text(), re.MULTILINE) if cpu_info.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def verdict_table(verdicts: Iterable[Verdict]) -> str:
    rows = ([what, target, result, "met" if is_met else "**missed**"] for what, target, result, is_met in verdicts)
    return markdown_table(["", "target", "result", ""], rows)


def write_tables(benchmark: str, tables: Mapping[str, str]) -> None:
    """Each goes between `<!-- BENCHMARK-NAME -->` and `<!-- end -->`, on the page that has that marker."""
    for name, table in tables.items():
        marker = f"<!-- {benchmark}-{name} -->\n"
        page = next((page for page in PAGES if marker in page.read_text()), None)
        if page is None:
            raise ValueError(f"No page of benchmarks has the marker {marker.strip()}")
        before, _, rest = page.read_text().partition(marker)
        page.write_text(f"{before}{marker}{table}\n{rest[rest.index('<!-- end -->') :]}")
