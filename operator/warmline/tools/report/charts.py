"""Draws charts of lines, points and bars, as SVG."""

import math
import re
import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from warmline.api.duration import format_duration
from warmline.tools.report.answer import Chart, Series
from warmline.tools.report.drawing import (
    BUCKETS,
    COLOURS,
    GREY,
    MARKERS,
    STYLE,
    WARM,
    WIDTH_INCHES,
    keep_extremes,
    to_svg,
)
from warmline.wording import format_number

_LONGEST_LABEL = 60
_LEGEND_LETTERS = 130
# A line with more points than this is drawn without marking them.
_MOST_MARKED = 40
_DASHES = ("--", ":", "-.")


def chart_svg(chart: Chart, name: str) -> str:
    """`name` keeps the chart's ids apart from those of the page's others."""
    bars = [series for series in chart.series if series.style == "bars"]
    rows = sum(len(series.ys) for series in bars)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((WIDTH_INCHES, min(16, 1.2 + 0.35 * rows) if bars else 3.6), layout="constrained")
        axes = figure.subplots()
        if bars:
            _draw_bars(axes, chart, bars)
        else:
            _draw_lines(axes, chart)
        axes.set_title(_label(chart.title, 2 * _LONGEST_LABEL))
        if len(labels := axes.get_legend_handles_labels()[1]) > 1:
            figure.legend(loc="outside lower center", ncols=max(1, _LEGEND_LETTERS // (8 + max(map(len, labels)))))
        return to_svg(figure, name)


def _draw_lines(axes: Axes, chart: Chart) -> None:
    for series, colour, marker in zip(chart.series, cycle(COLOURS), cycle(MARKERS)):
        xs, ys = np.array(series.xs, np.float64), _finite(series.ys)
        style: dict[str, Any] = {"color": colour, "label": _label(series.label), "markersize": 4}
        if series.style == "points":
            kept = np.unique(np.column_stack((xs, ys)), axis=0)
            kept = kept[:: math.ceil(len(kept) / (2 * BUCKETS)) or 1]
            style["markersize"] = 6 if len(kept) <= _MOST_MARKED else 3
            axes.plot(*kept.T, marker, **style)
        elif series.style == "steps":
            axes.plot(*keep_extremes(xs, ys, BUCKETS), drawstyle="steps-post", **style)
        else:
            axes.plot(*keep_extremes(xs, ys, BUCKETS), marker=marker if len(xs) <= _MOST_MARKED else "", **style)
    for (label, y), dashes in zip(chart.levels, cycle(_DASHES)):
        axes.axhline(y, color=WARM, linestyle=dashes, label=_label(label))
    for (label, x), dashes in zip(chart.marks, cycle(_DASHES)):
        axes.axvline(x, color=GREY, linestyle=dashes, label=_label(label))
    axes.set(xlabel=_title(chart.x_label), ylabel=_title(chart.y_label))
    if all(float(x).is_integer() for series in chart.series for x in series.xs):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    drawn = [y for series in chart.series for y in series.ys if 0 < y < math.inf]
    # Over less than a decade, a log scale has hardly a tick.
    if chart.log_y and drawn and max(drawn) > 10 * min(drawn):
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: _figure(y, chart)))


def _draw_bars(axes: Axes, chart: Chart, bars: Sequence[Series]) -> None:
    """They lie on their side, so that long names can be read."""
    names = list(dict.fromkeys(str(name) for series in bars for name in series.xs))
    height = 0.75 / len(bars)
    for place, (series, colour) in enumerate(zip(bars, cycle(COLOURS))):
        at = np.array([names.index(str(name)) for name in series.xs]) + height * (place - (len(bars) - 1) / 2)
        ys = _finite(series.ys)
        drawn = axes.barh(at, np.nan_to_num(ys), height, color=colour, label=_label(series.label))
        axes.bar_label(drawn, ["none" if math.isnan(y) else _figure(y, chart) for y in ys], padding=4)
    for (label, y), dashes in zip(chart.levels, cycle(_DASHES)):
        axes.axvline(y, color=WARM, linestyle=dashes, label=_label(label))
    axes.set_yticks(range(len(names)), map(_label, names))
    axes.set(xlabel=_title(chart.y_label), ylim=(len(names) - 0.4, -0.6), xlim=(0, 1.06 * axes.get_xlim()[1]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda y, _: _figure(y, chart)))
    axes.grid(visible=False, axis="y")


def _finite(values: Sequence[float]) -> Any:
    array = np.array(values, np.float64)
    return np.where(np.isfinite(array), array, math.nan)


def _figure(value: float, chart: Chart) -> str:
    return format_duration(value) if chart.y_is_time else format_number(value, 4)


def _title(text: str) -> str:
    # p99 stays as it is.
    return _label(re.sub(r"^[a-z](?=[a-z ])", lambda first: first[0].upper(), text))


def _label(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Names come from users' files. A legend would skip one that starts with an underscore."""
    text = re.sub(r"^_", " _", "".join(letter if letter.isprintable() else " " for letter in text))
    return text if len(text) <= longest else text[: longest - 1] + "\u2026"
