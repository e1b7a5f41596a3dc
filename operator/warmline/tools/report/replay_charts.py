"""A replay's charts, as SVG. No text from a user is drawn in them."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from warmline.api.duration import format_duration
from warmline.sim.compare import WARMLINE_KEY, Entry
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.replay import Scenario, Tick
from warmline.tools.report.drawing import (
    BLUE,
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
from warmline.tools.report.objectives import objectives_of
from warmline.wording import format_share, time_unit


def timeline_svg(ticks: Sequence[Tick], scenario: Scenario | LlmScenario) -> str:
    duration_s, objectives = scenario.trace.duration_s, objectives_of(scenario)
    unit, unit_s = time_unit(duration_s)
    times = np.array([tick.time_s for tick in ticks]) / unit_s

    def draw(axes: Axes, values: Sequence[float], **style: Any) -> None:
        axes.plot(*keep_extremes(times, np.array(values, np.float64), BUCKETS), **style)

    with matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH_INCHES, 6 + 2.2 * len(objectives)), layout="constrained")
        heights = (3, 3, *[3] * len(objectives), 1.6)
        load, replicas, *timed, misses = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        # Nothing has arrived yet at the first tick.
        draw(load, [math.nan] + [tick.requests_per_s for tick in ticks[1:]], color=BLUE)
        load.set(title="Load", ylabel="Requests a second")
        draw(replicas, [tick.ready_replicas for tick in ticks], color=BLUE, drawstyle="steps-post", label="Ready")
        draw(replicas, [tick.desired_replicas for tick in ticks], color=WARM, drawstyle="steps-post", label="Desired")
        replicas.set(title="Replicas", ylabel="Count")
        for axes, objective in zip(timed, objectives, strict=True):
            times_s, slo_s = [getattr(tick, objective.tick_field) for tick in ticks], objective.target_s
            # Dots too, since a tick between two without requests has no line.
            draw(axes, times_s, color=BLUE, marker=".", markersize=1.5)
            axes.axhline(slo_s, color=WARM, linestyle="--", label=f"SLO, {format_duration(slo_s)}")
            axes.set(title=f"{objective.title} of the requests served in each tick, p{scenario.percentile:g}")
            _scale_latency(axes, any(time_s > 4 * slo_s for time_s in times_s), slo_s)
        draw(misses, [tick.misses for tick in ticks], color=WARM)
        misses.set(title="Late or failed", ylabel="Requests a tick", xlabel=f"{unit} from the start")
        misses.set_xlim(0, duration_s / unit_s)
        for axes in (load, replicas, misses):
            axes.set_ylim(0, max(axes.get_ylim()[1], 0 if axes is load else 1))
        for axes in (replicas, misses):
            axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
        for axes in (replicas, *timed):
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
        figure.align_ylabels()
        return to_svg(figure, "timeline")


def cost_svg(entries: Sequence[Entry], percentile: float) -> str:
    # The axis is the share that missed, on a log scale: 99% and 99.9% are as far apart as 90% and 99%.
    allowed = 1 - percentile / 100
    least = 10.0 ** min(-4, math.floor(math.log10(allowed) - 0.5))
    missed = [max(least, 1 - entry.result.attainment) for entry in entries]
    with matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH_INCHES, 4.4), layout="constrained")
        axes = figure.subplots()
        styles = zip(cycle(COLOURS), cycle(MARKERS))
        for entry, share in zip(entries, missed, strict=True):
            is_warmline = entry.key == WARMLINE_KEY
            colour, marker = (WARM, "*") if is_warmline else next(styles)
            axes.plot(
                entry.result.gpu_hours,
                share,
                marker,
                color=colour,
                markersize=16 if is_warmline else 8,
                markerfacecolor=colour if entry.meets_slo else "none",
                zorder=4 if is_warmline else 3,
                label=f"{entry.title}: {entry.result.gpu_hours:,.2f} h, {format_share(entry.result.attainment)}",
            )
        worst = min(1.3, 3 * max(allowed, *missed))
        axes.axhline(allowed, color=GREY, linestyle="--", label=f"SLO, {percentile:g}%")
        axes.axhspan(allowed, worst, color=WARM, alpha=0.07, linewidth=0)
        axes.set_title("Further left is cheaper. Hollow marks, in the shaded part, miss the SLO")
        axes.set(yscale="log", ylim=(worst, least / 1.5), ylabel="Requests within the SLO")
        _scale_cost(axes, [entry.result.gpu_hours for entry in entries])
        axes.yaxis.set_major_formatter(
            FuncFormatter(lambda share, _: ("\u2265 " if share < 1.01 * least else "") + f"{100 * (1 - share):g}%")
        )
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), labelspacing=0.9)
        return to_svg(figure, "cost")


def _scale_cost(axes: Axes, gpu_hours: Sequence[float]) -> None:
    if min(gpu_hours) == 0:
        axes.set(xlim=(0, 1.08 * max(gpu_hours) or 1), xlabel="GPU-hours")
        return
    # One very dear contestant would squeeze the close ones together on an even scale.
    low, high = min(gpu_hours) / 1.08, max(gpu_hours) * 1.08
    axes.set(xscale="log", xlim=(low, high), xlabel="GPU-hours (log scale)")
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=(1, 2, 5, 10)) if high < 5 * low else LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())


def _scale_latency(axes: Axes, is_far_over: bool, slo_s: float) -> None:
    if is_far_over:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1.15 * slo_s))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: format_duration(seconds)))
