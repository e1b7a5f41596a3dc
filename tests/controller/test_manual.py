import re
from pathlib import Path

from warmline.api.reasons import ConditionType, Reason


def test_the_manual_lists_just_the_reasons_and_conditions_that_there_are():
    page = (Path(__file__).parents[2] / "docs/reference/conditions.md").read_text()
    listed = re.findall(r"^\| `(\w+)`", page, re.M)
    assert listed == [*Reason, *ConditionType]
