import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks import pages
from benchmarks.live import __main__ as live
from benchmarks.live import fidelity, hpa, plan, tables
from benchmarks.live.census import Census
from benchmarks.live.outcome import Outcome
from benchmarks.live.prediction import Prediction, predict, simulated_warmline
from benchmarks.live.race import Run
from benchmarks.live.tuning import HpaSettings, best
from benchmarks.live.vllm import plan as vllm_plan
from benchmarks.live.vllm import tables as vllm_tables
from benchmarks.live.vllm import tuning as vllm_tuning
from e2e.testbed import metrics_adapter
from e2e.testbed.load import Request
from tests.core.builders import policy
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.replay import replay

TRITON_METRICS = """\
# TYPE nv_inference_count counter
nv_inference_count{model="detector",version="1"} 900
# TYPE nv_inference_exec_count counter
nv_inference_exec_count{model="detector",version="1"} 300
# TYPE nv_inference_request_summary_us summary
nv_inference_request_summary_us_count{model="detector",version="1"} 900
nv_inference_request_summary_us{model="detector",version="1",quantile="0.5"} 300000
nv_inference_request_summary_us{model="detector",version="1",quantile="0.99"} 420000
"""


def pod(name, ready_after_s=None, going=False):
    metadata = {"name": name, "creationTimestamp": "2026-01-01T00:00:00Z"}
    if going:
        metadata["deletionTimestamp"] = "2026-01-01T00:10:00Z"
    if ready_after_s is None:
        return {"metadata": metadata, "status": {}}
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"2026-01-01T00:00:{ready_after_s}Z"}
    return {"metadata": metadata, "status": {"conditions": [ready]}}


def test_the_simulator_gets_as_many_requests_as_the_curve_holds():
    curve = plan.LoadCurve(((0, 0), (10, 20), (20.5, 20)))
    assert curve.trace().requests_before(np.array([20.5])) == pytest.approx([100 + 210])
    assert curve.then_silence()[-2:] == [(20.5, 20), (20.5, 0)]


def test_tuning_takes_the_cheapest_that_reaches_the_slo_or_else_the_nearest():
    lavish, enough, near, poor = (HpaSettings(target_ms, 60) for target_ms in (10, 20, 30, 40))
    failing = {near: Outcome(0.98, 800), poor: Outcome(0.9, 500)}
    assert best(failing | {lavish: Outcome(1.0, 2000), enough: Outcome(0.991, 1000)}) == enough
    assert best(failing) == near


def test_a_pod_is_paid_for_from_its_creation_until_it_is_told_to_go():
    census = Census()
    census.record(0, [pod("a", 20)])
    census.record(10, [pod("a", 20), pod("b")])
    census.record(20, [pod("a", 20), pod("b", 30)])
    census.record(30, [pod("a", 20), pod("b", 30, going=True)])
    assert census.replica_seconds(0, 40) == 40 + 20
    assert census.replica_seconds(20, 30) == 10 + 5
    assert census.mean_cold_start_s == 25


def test_the_adapter_leaves_out_pods_that_have_gone():
    series = [{"metric": {"pod": name}, "value": [0.5, "81234.6"]} for name in ("here", "gone")]
    [item] = metrics_adapter.value_list("shop", metrics_adapter.QUEUE_TIME, series, {"here", "unscraped"})["items"]
    assert (item["describedObject"]["name"], item["value"]) == ("here", "81235")
    assert item["timestamp"] == "1970-01-01T00:00:00Z"


@pytest.mark.parametrize(("active", "expected"), [("True", "81k"), ("False", None)])
def test_an_inactive_hpa_has_no_reading(active, expected):
    status = {
        "conditions": [{"type": "ScalingActive", "status": active}],
        "currentMetrics": [{"pods": {"current": {"averageValue": "81k"}}}],
    }
    assert hpa.reading(status) == expected
    assert hpa.reading({}) is None


@pytest.mark.parametrize(
    ("readings", "is_blind"),
    [([], True), ([None, "0"], True), (["0"] * 9, True), (["5", None], True), (["0", None, *["5"] * 18], False)],
)
def test_an_hpa_without_its_metric_is_found_out(readings, is_blind):
    assert bool(hpa.why_blind(readings)) == is_blind


def test_real_figures_come_from_tritons_counters_and_summary():
    assert fidelity.real_figures(TRITON_METRICS, 0.43) == (3, 0.42, 0.43)


def test_simulated_requests_that_never_meet_take_one_batch_of_one():
    assert fidelity.simulated_figures(list(range(5, 80))) == pytest.approx((1, 0.17, 0.17), abs=0.005)


@pytest.mark.parametrize("case", plan.CASES.values(), ids=plan.CASES)
def test_a_prediction_scales_within_the_limits(case):
    for build in (partial(simulated_warmline, case), HpaSettings(100, 60).simulated):
        replicas = predict(build, case, plan.NOMINAL_COLD_START_S).mean.replica_seconds / case.load.duration_s
        assert case.min_replicas < replicas < plan.MAX_REPLICAS


def test_the_hpa_is_tuned_on_a_model_with_the_gaps_and_the_rollout():
    def cost(**changed):
        case = replace(plan.WAVES, **changed)
        return predict(HpaSettings(100, 60).simulated, case, plan.NOMINAL_COLD_START_S).mean.replica_seconds

    assert cost() > 1.05 * cost(rollout=None)
    assert cost() > 1.05 * cost(model=replace(plan.WAVES.model, gap_s=0))


@pytest.mark.parametrize(
    ("case", "warmline", "met"),
    [
        (plan.RAMP, Outcome(0.95, 5000), [True]),
        (plan.RAMP, Outcome(0.949, 500), [False]),
        (plan.WAVES, Outcome(0.99, 1050), [True, True]),
        (plan.WAVES, Outcome(0.989, 1000), [False, True]),
        (plan.WAVES, Outcome(1.0, 1051), [True, False]),
    ],
)
def test_each_case_has_its_own_targets(case, warmline, met):
    assert [is_met for *_, is_met in tables.verdicts(case, warmline, Outcome(0.995, 1000))] == met


@pytest.mark.parametrize(
    ("flags", "rewritten", "exit_code"),
    [
        ([], ["ramp", "waves", "vllm"], 1),
        (["--case=ramp"], ["ramp"], 1),
        (["--case=waves"], ["waves"], 0),
        (["--case=vllm"], ["vllm"], 1),
        (["--quick"], [], 0),
    ],
)
def test_a_case_rewrites_only_its_own_results_and_a_miss_fails(monkeypatch, tmp_path, flags, rewritten, exit_code):
    page = tmp_path / "page.md"
    page.write_text("".join(each.read_text() for each in pages.PAGES))
    monkeypatch.setattr(pages, "PAGES", [page])
    monkeypatch.setattr(live, "run_case", lambda case: (f"new results of {case.name}", case.name == "waves"))
    monkeypatch.setattr(live.vllm, "run_case", live.run_case)
    monkeypatch.setattr(sys, "argv", ["live", *flags])
    assert live.main() == exit_code
    text = page.read_text()
    found = [name for name in live.CASES if f"<!-- live-{name} -->\nnew results of {name}\n<!-- end -->" in text]
    assert found == rewritten


def test_the_tables_show_losses():
    census = Census()
    census.record(0, [pod("a", 25)])
    run = Run([Request(1, 0.2, True), Request(2, 0.7, True), Request(3, 0.1, False), Request(4, 0.6, True)], census)
    entry = tables.Entry("Warmline", run, Prediction((Outcome(0.9, 20), Outcome(1.0, 40))))
    race = tables.race_section([entry], HpaSettings(80, 60), plan.LoadCurve(((0, 1), (30, 1))))
    assert "| Warmline | 4 | 25 s | 50.00% (**missed**) | 95.00% (90.00% to 100.00%) | 30 | 30 (20 to 40) |" in race

    comparison = fidelity.Comparison(0.8, 2000, fidelity.Figures(5, 0.5, 0.5), fidelity.Figures(5, 0.4, 0.5))
    section = tables.fidelity_section([comparison])
    assert "| 500 | 400 | -20.0% |" in section
    assert "**missed**" in section


def test_in_simulation_a_new_policy_reaches_the_ramps_target():
    assert predict(partial(simulated_warmline, plan.RAMP), plan.RAMP, 24).mean.attainment >= plan.RAMP.least_attainment


def completion(due_s, first_token_s=0.5, per_output_token_s=0.1):
    return Request(due_s, 4, True, "a", first_token_s, per_output_token_s)


def given_up(due_s):
    return Request(due_s, vllm_plan.GIVE_UP_S, False, "a")


def test_each_objective_is_judged_alone_and_a_failure_misses_both():
    cut_short = Request(0, 1, False, "a", 0.5)
    requests = [completion(0), completion(0, first_token_s=2.6), given_up(0), cut_short]
    assert vllm_tables.held(requests) == (0.25, 0.5)


def test_the_spell_takes_the_cold_starts_that_follow_the_step_from_both_autoscalers():
    case, runs = vllm_plan.VLLM, [Run([], Census()), Run([], Census())]
    for run in runs:
        run.census.record(0, [pod("old", 10)])
    assert vllm_tables.spell_of(case, runs) == (case.step_at_s, case.step_at_s + 50)
    for run, ready_after_s in zip(runs, (20, 30), strict=True):
        run.census.record(case.step_at_s + 15, [pod("old", 10), pod("new", ready_after_s), pod("starting")])
    assert vllm_tables.spell_of(case, runs) == (case.step_at_s, case.step_at_s + 65)


@pytest.mark.parametrize(
    ("requests", "met"),
    [
        ([completion(0)] * 91 + [given_up(100)] * 9, [True, True, True]),
        ([completion(0)] * 89 + [completion(100)] * 11, [True, True, False]),
        ([completion(0)] * 98 + [given_up(160)] * 2, [False, False, True]),
        ([completion(0)] * 98 + [completion(99, per_output_token_s=0.21)] * 2, [True, False, True]),
    ],
)
def test_only_a_short_spell_excuses_misses(requests, met):
    assert [is_met for *_, is_met in vllm_tables.verdicts(Run(requests, Census()), (100, 160))] == met


@pytest.mark.parametrize("seed", range(13, 21))
def test_a_new_policy_on_an_engine_holds_through_its_first_ramp(seed):
    ramp = replace(vllm_plan.VLLM, load=plan.LoadCurve(vllm_plan.VLLM.load.points[:4]))
    scenario = vllm_tuning.scenario(ramp, seed)
    spec = policy(server={"type": "vllm", "model": "chat"}, slo=vllm_plan.SLO, minWarmReplicas=2, maxReplicas=6)
    assert min(replay(scenario, LlmWarmline(spec, plan.TICK_S)).objective_attainments[:2]) >= 0.99


def test_the_vllm_tables_report_the_whole_run_too():
    case, census = vllm_plan.VLLM, Census()
    census.record(0, [pod("a", 25)])
    runs = {"Warmline": Run([completion(1), given_up(case.step_at_s)], census)}
    section = vllm_tables.race_section(case, runs, vllm_tuning.Threshold(0.5, 60), case.spell(25))
    assert "| outside the spell: time to first token | 100.00% |" in section
    assert "| whole run: time to first token | 50.00% |" in section
    assert "| clients that gave up | 1 |" in section
    assert f"| replica-seconds | {case.load.duration_s} |" in section


def test_the_vllm_load_leaves_room_for_a_slow_cold_start():
    case = vllm_plan.VLLM
    arrivals_s, (start_s, end_s) = vllm_tuning.scenario(case, 0).trace.arrivals_s, case.spell(cold_start_s=50)
    assert 0.05 < np.mean((start_s <= arrivals_s) & (arrivals_s < end_s)) < vllm_plan.MOST_SPELL_SHARE
