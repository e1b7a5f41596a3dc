"""Write the generated pages of docs/reference/."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.reference.api import api_page
from scripts.reference.commands import commands_page
from scripts.reference.markdown import ROOT
from scripts.reference.metrics import metrics_page
from scripts.reference.settings import settings_page
from warmline.api.crd import BUDGET, POLICY


def pages() -> dict[str, str]:
    texts = {
        "api.md": api_page(POLICY),
        "api-budget.md": api_page(BUDGET),
        "commands.md": commands_page(),
        "metrics.md": metrics_page(),
        "settings.md": settings_page(),
    }
    notice = "<!-- Written by `make generate`, with scripts/reference/. Do not edit. -->"
    return {name: f"{notice}\n\n{text}" for name, text in texts.items()}


def main(arguments: Sequence[str] | None = None, folder: Path = ROOT / "docs/reference") -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.reference", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a page is out of date")
    check = parser.parse_args(arguments).check
    wanted = {folder / name: text for name, text in pages().items()}
    stale = [path for path, text in wanted.items() if not path.is_file() or path.read_text(encoding="utf-8") != text]
    for path in stale:
        if check:
            print(f"{path} is out of date; run `make generate` and commit the result", file=sys.stderr)
        else:
            path.write_text(wanted[path], encoding="utf-8")
            print(f"wrote {path}")
    return 1 if check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
