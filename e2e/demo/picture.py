"""A run as the README shows it: the load, the replicas and the client's latency."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from e2e.demo import scenario, wording
from e2e.demo.watch import LATENCY_WINDOW_S, Moment
from warmline.tools.report.charts import BLUE, GREY, STYLE, WARM, to_svg


def picture(moments: Sequence[Moment]) -> Figure:
    times_s = [moment.elapsed_s for moment in moments]
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    load, replicas, latency = figure.subplots(3, sharex=True)

    load.set_title("Requests a second")
    load.plot(times_s, [moment.rate for moment in moments], color=GREY)

    replicas.set_title("Triton pods")
    ready = [moment.ready_replicas for moment in moments]
    ordered = [moment.replicas for moment in moments]
    replicas.fill_between(times_s, ready, step="post", color=WARM, alpha=0.75, linewidth=0, label="Ready")
    replicas.fill_between(times_s, ready, ordered, step="post", color=WARM, alpha=0.25, linewidth=0, label="starting")
    replicas.yaxis.get_major_locator().set_params(integer=True)
    replicas.legend(loc="upper left", ncols=2)

    latency.set_title(f"p{scenario.PERCENTILE} at the client over {LATENCY_WINDOW_S} s, in ms")
    latency.plot(times_s, [math.nan if each.latency_s is None else 1000 * each.latency_s for each in moments], BLUE)
    latency.axhline(1000 * scenario.SLO_S, color=GREY, linestyle="--", label="SLO")
    if failing_s := [moment.elapsed_s for moment in moments if moment.latency_s == math.inf]:
        latency.plot(failing_s, [1000 * scenario.SLO_S] * len(failing_s), "x", color=WARM, label="requests failed")
    latency.legend(loc="lower left", ncols=2)

    minutes_s = range(0, math.ceil(times_s[-1]) + 1, 60)
    latency.set_xticks(minutes_s, [wording.clock(at_s) for at_s in minutes_s])
    latency.set_xlim(0, times_s[-1])
    for axes in (load, replicas, latency):
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    return figure


def save_picture(moments: Sequence[Moment], path: Path) -> None:
    with rc_context(STYLE):
        path.write_text(to_svg(picture(moments), "demo"))
