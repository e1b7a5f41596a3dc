"""An answer as one HTML page that needs no network and runs no script. The template escapes all text."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from warmline.tools.report.answer import MISSED, Answer
from warmline.tools.report.charts import draw

_FLAG = re.compile(r"(?<![\w-])(--[a-z][a-z-]*)")
_TEMPLATES = Environment(
    loader=PackageLoader("warmline.tools.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
# Every second piece is a flag.
_TEMPLATES.filters["split_at_flags"] = _FLAG.split
# Unlike `capitalize`, it leaves "GPUs" and "p99" as they are.
_TEMPLATES.filters["as_label"] = lambda text: re.sub(r"^[a-z](?=[a-z ])", lambda first: first[0].upper(), text)


def as_html(answer: Answer) -> str:
    sections = [
        (section, [each for at, chart in enumerate(section.charts) for each in draw(chart, f"chart-{number}-{at}")])
        for number, section in enumerate(answer.sections)
    ]
    notes = [note for note in answer.notes if note not in answer.aside]
    return _TEMPLATES.get_template("page.html").render(answer=answer, sections=sections, notes=notes, missed=MISSED)
