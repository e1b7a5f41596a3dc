"""The manual's tables, and the targets."""

from benchmarks.budget.runs import ALWAYS_ON, BUDGETS_GPUS, EVEN, SHARED, TUNED, Results, Row
from benchmarks.budget.services import TENANTS
from benchmarks.pages import markdown_table
from warmline.sim.budget import peak_gpus

_MOST_LOST_SHARE = 0.005
_MOST_HAND_OVERS_AN_HOUR = 2
_SCORED_HOURS = 23


def all_tables(results: Results) -> dict[str, str]:
    header = ("GPUs", "shared by", *(each.trace for each in TENANTS), "all requests", "GPU-hours", "peak", "hand-overs")
    rows = [_cells("no limit", "", results.unlimited)]
    for label, gpus in BUDGETS_GPUS.items():
        rows += [_cells(f"{gpus}, {label}", name, row) for name, row in results.rows[gpus].items()]
    targets = [(target, found, "yes" if is_met else "**no**") for target, found, is_met in verdicts(results)]
    return {
        "results": markdown_table(header, rows),
        "targets": markdown_table(("target", "measured", "met"), targets),
    }


def verdicts(results: Results) -> list[tuple[str, str, bool]]:
    found = []
    for gpus, rows in results.rows.items():
        shared = rows[SHARED]
        peak, hand_overs = peak_gpus(shared.services), sum(each.hand_overs for each in shared.services)
        lost = results.unlimited.services[0].attainment - shared.services[0].attainment
        fewest = min(rows[name].misses for name in (EVEN, TUNED, ALWAYS_ON))
        found += [
            (f"{gpus} GPUs are never exceeded", f"{peak:g}", peak <= gpus),
            (
                f"at {gpus}, the highest priority loses at most {100 * _MOST_LOST_SHARE:g} points against no limit",
                f"{100 * lost:.2f}",
                lost <= _MOST_LOST_SHARE,
            ),
            (
                f"at {gpus}, no more misses than the best fixed shares",
                f"{shared.misses:,} against {fewest:,}",
                shared.misses <= fewest,
            ),
            (
                f"at {gpus}, at most {_MOST_HAND_OVERS_AN_HOUR} hand-overs an hour",
                f"{hand_overs / _SCORED_HOURS:.1f}",
                hand_overs <= _MOST_HAND_OVERS_AN_HOUR * _SCORED_HOURS,
            ),
        ]
    return found


def _cells(gpus: str, name: str, row: Row) -> tuple[str, ...]:
    if row.split is not None:
        shares = (str(count * each.gpus_per_replica) for each, count in zip(TENANTS, row.split, strict=True))
        name = f"{name}: {' + '.join(shares)}"
    return (
        gpus,
        f"**{name}**" if name == SHARED else name,
        *(f"{each.attainment:.2%}" for each in row.services),
        f"{1 - row.misses / sum(each.requests for each in row.services):.2%}",
        f"{sum(each.gpu_hours for each in row.services):.0f}",
        f"{peak_gpus(row.services):g}",
        str(sum(each.hand_overs for each in row.services)),
    )
