import re
from pathlib import Path

from warmline.api.reasons import ConditionType, Reason


def test_the_manual_lists_just_the_reasons_and_conditions_that_there_are():
    listed = re.findall(r"^\| `(\w+)`", (Path(__file__).parents[2] / "docs/status.md").read_text(), re.M)
    assert listed == [*Reason, *ConditionType]
