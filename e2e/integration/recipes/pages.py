import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def yaml_with(page, text):
    """The page's one YAML block that holds this text."""
    [block] = [block for block in blocks(page, "yaml") if text in block]
    return yaml.safe_load(block)
