"""Runs the live benchmark, and rewrites each case's tables. Exits 1 on a missed target."""

import argparse
from functools import partial

from benchmarks.live import fidelity, plan, tables
from benchmarks.live.prediction import predict, simulated_warmline
from benchmarks.live.race import Race, run_line
from benchmarks.live.tuning import tune_hpa
from benchmarks.live.vllm import case as vllm
from benchmarks.live.vllm import plan as vllm_plan
from benchmarks.pages import verdict_table, write_tables
from e2e.testbed.bed import open_testbed
from e2e.testbed.program import exit_with, progress

CASES = {**plan.CASES, vllm_plan.VLLM.name: vllm_plan.VLLM}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("--case", choices=CASES, help="run only this case; by default each runs in turn")
    parser.add_argument(
        "--quick", action="store_true", help="for debugging: short loads, and the docs are left as they are"
    )
    options = parser.parse_args()
    has_missed = False
    for case in [CASES[options.case]] if options.case else CASES.values():
        run = vllm.run_case if isinstance(case, vllm_plan.Case) else run_case
        results, is_met = run(case.shortened() if options.quick else case)
        print(results)
        if not options.quick:
            write_tables("live", {case.name: results})
            has_missed |= not is_met
    return int(has_missed)


def run_case(case: plan.Case) -> tuple[str, bool]:
    """The results as Markdown, and whether every target is met."""
    progress(f"Tuning the HPA for the case {case.name}, in the simulator")
    settings, duration_s, comparisons = tune_hpa(case), case.load.duration_s, []
    with open_testbed(scrape_interval_s=case.scrape_interval_s, progress=progress) as bed:
        progress("Installing Warmline, the metrics adapter and the HPA")
        # First, so that its pods start while the steady loads run.
        race = Race(bed, case, settings)
        if case.steady_s:
            progress(f"Playing steady loads for {case.steady_s:.0f} s")
            comparisons = fidelity.compare(bed.cluster, case.steady_s)
        progress(f"Playing the load on both autoscalers for {duration_s:.0f} s")
        warmline, hpa = race.run(progress)

    contestants = (("Warmline", warmline, partial(simulated_warmline, case)), ("HPA", hpa, settings.simulated))
    entries = [
        tables.Entry(title, run, predict(build, case, run.census.mean_cold_start_s))
        for title, run, build in contestants
    ]
    verdicts = tables.verdicts(case, warmline.outcome(0, duration_s), hpa.outcome(0, duration_s))
    sections = [
        run_line(bed),
        verdict_table(verdicts),
        tables.race_section(entries, settings, case.load),
    ]
    if comparisons:
        sections.append(tables.fidelity_section(comparisons))
    is_met = all(met for *_, met in verdicts) and all(comparison.within_tolerance for comparison in comparisons)
    return "\n\n".join(sections), is_met


if __name__ == "__main__":
    exit_with(main)
