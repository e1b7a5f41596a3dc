"""What all charts share: their look, and the thinning of a long series."""

import io
import math
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from warmline.sim.trace import Floats

BUCKETS = 800
WIDTH_INCHES = 10.0
# Okabe and Ito's colours, which stay apart for colour-blind readers.
WARM, BLUE, GREY = "#d55e00", "#0072b2", "#555555"
COLOURS = (BLUE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", GREY)
MARKERS = "osD^vPXph"
STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "svg.fonttype": "none",
    # A name with dollar signs in it is no formula.
    "text.parse_math": False,
}


def to_svg(figure: Figure, name: str) -> str:
    out = io.StringIO()
    # A fixed salt and no date make the same run give the same page. Each chart's salt keeps its ids its own.
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = out.getvalue()
    return svg[svg.index("<svg") :].replace('<g id="', f'<g id="{name}-')


def keep_extremes(times: Floats, values: Floats, buckets: int) -> tuple[Floats, Floats]:
    """Keeps both ends, and each bucket's lowest and highest point where it was, so that no peak or dip is lost."""
    if len(values) <= 2 * buckets:
        return times, values
    size = math.ceil(len(values) / buckets)
    rows = np.pad(values, (0, -len(values) % size), constant_values=math.nan).reshape(-1, size)
    # A bucket of nothing but NaN keeps one, which breaks the line there.
    lowest = np.where(np.isnan(rows), math.inf, rows).argmin(axis=1)
    highest = np.where(np.isnan(rows), -math.inf, rows).argmax(axis=1)
    starts = size * np.arange(len(rows))
    kept = np.unique(np.concatenate(([0, len(values) - 1], starts + lowest, starts + highest)))
    return times[kept], values[kept]
