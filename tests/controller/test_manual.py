import re
from pathlib import Path

from warmline.api.reasons import ConditionType, Reason


def test_the_manual_lists_just_the_reasons_and_conditions_that_there_are():
    listed = re.findall(r"^\| `(\w+)`", (Path(__file__).parents[2] / "docs/status.md").read_text(), re.M)
    assert listed == [*Reason, *ConditionType]


def test_each_fault_in_the_manual_names_a_test_that_exists():
    docs = Path(__file__).parents[2] / "docs"
    rows = [row for row in (docs / "faults.md").read_text().splitlines() if re.match(r"\| (?!situation)", row)]
    assert rows
    for row in rows:
        path, name = re.search(r'\]\((\S+) "(\w+)"\) \|$', row).groups()
        assert f"def {name}(" in (docs / path).read_text(), row
