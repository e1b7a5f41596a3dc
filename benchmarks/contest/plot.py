"""One picture of the real cases: each contestant's cost, case by case."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.contest.runs import ROSTER, WARMLINE
from benchmarks.contest.schedule import PEER_KEYS, REAL_ARENAS, Results
from benchmarks.contest.tables import ratio

_TICKS = (1, 1.1, 1.25, 1.5, 2, 3)


def draw(results: Results, path: Path) -> None:
    ratios = {key: [ratio(results, arena, key) for arena in REAL_ARENAS] for key in (WARMLINE, *PEER_KEYS)}
    order = sorted(ratios, key=lambda key: -geometric_mean(ratios[key]))
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for row, key in enumerate(order):
        colour, mean = "#d95f02" if key == WARMLINE else "#4c6a88", geometric_mean(ratios[key])
        axes.plot(ratios[key], [row] * len(REAL_ARENAS), "o", color=colour, alpha=0.45, markersize=6)
        axes.plot(mean, row, "|", color=colour, markersize=20, markeredgewidth=3)
        axes.annotate(f"{mean:.2f}", (1.01, row), xycoords=("axes fraction", "data"), va="center", color=colour)
    axes.set_yticks(range(len(order)), ["Warmline, untuned" if key == WARMLINE else ROSTER[key].title for key in order])
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
    axes.minorticks_off()
    axes.grid(axis="x", alpha=0.3)
    axes.set_xlabel("GPU-hours as a multiple of a clairvoyant's. A dot is a case, a bar their mean.")
    axes.set_title("Simulated cost of a 99% SLO, with each peer tuned in hindsight for each case", fontsize=11)
    with rc_context({"svg.hashsalt": "warmline", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
