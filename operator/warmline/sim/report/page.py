"""The report: one HTML page that needs no network and runs no script."""

from collections.abc import Sequence
from html import escape

from warmline.sim.report.charts import cost_svg, timeline_svg
from warmline.sim.report.summary import Summary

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
.wide { overflow-x: auto; }
svg { display: block; width: 100%; min-width: 40rem; height: auto; }
table { border-collapse: collapse; width: 100%; margin-top: 1rem; font-size: 0.875rem;
        font-variant-numeric: tabular-nums; }
th, td { padding: 0.3rem 0.6rem; border-bottom: 1px solid #e0e0e0; text-align: right; white-space: nowrap; }
tr > :nth-child(-n + 2), tr > :nth-child(8) { text-align: left; }
td:nth-child(8) { white-space: normal; min-width: 10rem; }
tbody tr:first-child { font-weight: 600; }
.missed { color: #a33c00; }
"""


def as_html(summary: Summary) -> str:
    title = escape(f"Warmline replay: {summary.policy_name}")
    tables = "\n".join(_table(summary, rows) for rows in (summary.table(), summary.objective_table()) if rows)
    settings = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in summary.settings())
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in summary.notes)
    invitation = "" if summary.rivals else " Run with --compare to add other autoscalers."
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<p class="verdict">{escape(summary.verdict)}</p>
<p class="aside">{escape(" ".join(summary.caveats))}</p>
{notes}
<dl>{settings}</dl>
<h2>Warmline over time</h2>
<div class="wide" role="img" aria-label="Load, replicas, latency and misses over time">
{timeline_svg(summary.warmline.result.timeline, summary.scenario)}
</div>
<h2>Cost against attainment</h2>
<p class="aside">Further left is cheaper. Hollow marks, in the shaded part, miss the SLO.{invitation}</p>
<div class="wide" role="img" aria-label="GPU-hours against attainment; the table below has the figures">
{cost_svg(summary.entries, summary.scenario.percentile)}
</div>
{tables}
</body>
</html>
"""


def _table(summary: Summary, table: list[list[str]]) -> str:
    header, *rows = table
    body_rows = "\n".join(
        f'<tr class="{"met" if entry.meets_slo else "missed"}">{_cells("td", row)}</tr>'
        for entry, row in zip(summary.entries, rows, strict=True)
    )
    return f"""<div class="wide">
<table>
<thead><tr>{_cells("th", header)}</tr></thead>
<tbody>
{body_rows}
</tbody>
</table>
</div>"""


def _cells(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
