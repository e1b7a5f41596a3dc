"""A benchmark can run for most of an hour, so a missing place for its table must be found before it does."""

import ast
import re

import pytest

from benchmarks import pages
from benchmarks.live.__main__ import CASES as LIVE_CASES
from benchmarks.plans.cases import CASES as PLAN_CASES
from tests.docs.pages import ROOT


def names_in(path, function):
    """The keys of the dictionaries that a function builds."""
    [found] = [each for each in ast.parse((ROOT / path).read_text()).body if getattr(each, "name", "") == function]
    return [key.value for node in ast.walk(found) if isinstance(node, ast.Dict) for key in node.keys]


WRITTEN = {
    "activator": ["results"],
    "backtest": ["live", "triton", "vllm"],
    "budget": names_in("benchmarks/budget/tables.py", "all_tables"),
    "contest": names_in("benchmarks/contest/tables.py", "all_tables"),
    "live": [*LIVE_CASES],
    "llm": names_in("benchmarks/llm/tables.py", "all_tables") + names_in("benchmarks/llm/__main__.py", "_run_pools"),
    "plans": [*(case.name for case in PLAN_CASES), "gpu"],
    "scale": ["results", "one-core"],
    "soak": ["results"],
    "spares": names_in("benchmarks/spares.py", "run"),
    "speed": ["commands", "core"],
}


def test_each_table_has_exactly_one_place():
    markers = [name for page in pages.PAGES for name in re.findall(r"<!-- (\S+) -->\n", page.read_text())]
    assert set(markers[1::2]) == {"end"}
    assert sorted(markers[::2]) == sorted(f"{each}-{name}" for each, names in WRITTEN.items() for name in names)


def test_every_benchmark_that_writes_a_table_is_checked():
    source = "".join(path.read_text() for top in ("benchmarks", "e2e") for path in (ROOT / top).rglob("*.py"))
    assert set(re.findall(r"(?<!def )write_tables\(\s*([^,]+),", source)) == {f'"{each}"' for each in WRITTEN}


def test_a_table_replaces_only_its_own_place_on_whichever_page(tmp_path, monkeypatch):
    first, second = tmp_path / "first.md", tmp_path / "second.md"
    first.write_text("<!-- a-x -->\nold\n<!-- end -->\n")
    second.write_text("<!-- b-x -->\n<!-- end -->\ntext\n<!-- b-y -->\nold\n<!-- end -->\n")
    monkeypatch.setattr(pages, "PAGES", [first, second])
    pages.write_tables("b", {"x": "new"})
    assert first.read_text() == "<!-- a-x -->\nold\n<!-- end -->\n"
    assert second.read_text() == "<!-- b-x -->\nnew\n<!-- end -->\ntext\n<!-- b-y -->\nold\n<!-- end -->\n"
    with pytest.raises(ValueError, match="b-z"):
        pages.write_tables("b", {"z": "new"})
