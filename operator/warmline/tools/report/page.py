"""An answer as one HTML page that needs no network and runs no script. All text is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape

from warmline.tools.report.answer import MISSED, SIMULATED, Answer, Chart, Contest, Section, Timeline
from warmline.tools.report.charts import chart_svg
from warmline.tools.report.replay_charts import cost_svg, timeline_svg

_STYLE = """
body { margin: 2rem auto; padding: 0 1rem; max-width: 62rem; font: 16px/1.5 system-ui, sans-serif;
       color: #1b1b1b; background: #fff; }
h1, dd, p { overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; }
h2 { font-size: 1.2rem; margin: 2rem 0 0.5rem; }
.verdict { font-size: 1.15rem; font-weight: 600; }
.note { border-left: 3px solid #d55e00; padding-left: 0.75rem; }
.aside, dt { color: #555; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0.15rem 1.25rem; }
dd { margin: 0; }
pre { padding: 0.75rem 1rem; background: #f5f5f5; font-size: 0.875rem; overflow-x: auto; }
.wide { overflow-x: auto; }
svg { display: block; width: 100%; min-width: 40rem; height: auto; margin-top: 1rem; }
table { border-collapse: collapse; min-width: 50%; margin-top: 1rem; font-size: 0.875rem;
        font-variant-numeric: tabular-nums; }
th, td { padding: 0.3rem 0.75rem; border-bottom: 1px solid #e0e0e0; text-align: right; white-space: nowrap; }
tr > :first-child, .words { text-align: left; }
.words { white-space: normal; }
.missed { color: #a33c00; }
"""


def as_html(answer: Answer, title: str = "", aside: str = "", style: str = "") -> str:
    """`aside` stands under the headline, and `style` adds to the usual."""
    title, aside = title or answer.title, aside or answer.aside
    notes = [note for note in answer.notes if note != SIMULATED]
    parts = [
        _paragraphs(filter(None, [answer.headline, answer.cost]), "verdict"),
        _paragraphs([aside], "aside"),
        *(_section(section, number) for number, section in enumerate(answer.sections)),
        "<h2>Notes</h2>" * bool(notes),
        _paragraphs(notes, "note"),
    ]
    body = "\n".join(parts)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>{_STYLE}{style}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{body}
</body>
</html>
"""


def _section(section: Section, number: int) -> str:
    facts = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in section.facts)
    parts = [
        f"<h2>{escape(section.title)}</h2>",
        facts and f"<dl>{facts}</dl>",
        _table(section) if section.table else "",
        _paragraphs(section.text),
        section.code and f"<pre>{escape(section.code)}</pre>",
        *(_chart(chart, f"chart-{number}-{place}") for place, chart in enumerate(section.charts)),
    ]
    return "\n".join(filter(None, parts))


def _table(section: Section) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = ("words" * (place > 0 and place in section.word_columns) for place in range(len(cells)))
        inner = "".join(f"<{tag}{_class(kind)}>{escape(cell)}</{tag}>" for cell, kind in zip(cells, kinds, strict=True))
        return f"<tr{_class('missed' * (MISSED in cells))}>{inner}</tr>\n"

    header, *rows = section.table
    body = "".join(row("td", cells) for cells in rows)
    return f'<div class="wide"><table>\n<thead>{row("th", header)}</thead>\n<tbody>{body}</tbody>\n</table></div>'


def _chart(chart: Chart | Timeline | Contest, name: str) -> str:
    if isinstance(chart, Timeline):
        svg, label = timeline_svg(chart.ticks, chart.scenario), "Load, replicas, latency and misses over time"
    elif isinstance(chart, Contest):
        svg, label = cost_svg(chart.entries, chart.percentile), "GPU-hours against attainment, as in the table"
    else:
        svg, label = chart_svg(chart, name), chart.title
    return f'<div class="wide" role="img" aria-label="{escape(label)}">\n{svg}\n</div>'


def _paragraphs(texts: Iterable[str], kind: str = "") -> str:
    return "".join(f"<p{_class(kind)}>{escape(text)}</p>" for text in texts)


def _class(kind: str) -> str:
    return f' class="{kind}"' if kind else ""
