"""Three services on one GPUBudget, against fixed shares of the same GPUs."""

from benchmarks.budget.runs import play_all
from benchmarks.budget.tables import all_tables, verdicts
from benchmarks.pages import write_tables


def run() -> bool:
    """Rewrites the manual's tables. False if a target is missed."""
    results = play_all()
    tables = all_tables(results)
    print(*tables.values(), sep="\n\n")
    write_tables("budget", tables)
    return all(is_met for *_, is_met in verdicts(results))
