import json
import math
import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from warmline.cli.main import app
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel, Objectives, Timings
from warmline.sim.peers.planners import Static
from warmline.sim.replay import replay
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace, RequestTrace, Sizes
from warmline.tools.plan.tokens import UNLIMITED_CACHE, TokenService, plan_at_rate, plan_on_trace
from warmline.tools.policy_file import read_policy
from warmline.tools.profile.format import Layout, Step
from warmline.tools.replay.replica import fit_notes

ROOT = Path(__file__).parents[2]
SPLITWISE = ROOT.parent / "shared/samples/profiles/splitwise_perf_model.csv"
LAYOUTS = f"--profile {ROOT}/examples/planning/made-up-layouts.csv"
LOAD = "--prompt-tokens 1000 --output-tokens 200 --rate 20"
TIMINGS = "--step-time 25ms --prefill-token-time 100us --decode-token-time 300us"
MODEL = EngineModel(Timings.linear(0.025, 100e-6, 300e-6), UNLIMITED_CACHE)
SIZES = Sizes(np.array([200, 1000, 3000]), np.array([300, 50, 150]))


def one_size(prompt, output):
    return Sizes(np.array([prompt]), np.array([output]))


def run(flags):
    return CliRunner().invoke(app, shlex.split(f"plan {flags}"))


def figures(flags):
    return json.loads(run(f"{flags} --json").stdout)


def test_one_request_at_a_time_is_the_textbook_queue():
    # M/D/1 with a service of 125 ms. Up to one service, P(wait <= t) = (1 - load) x exp(rate x t).
    service = TokenService(replace(MODEL, max_running=1), one_size(1000, 1), Objectives(0.25))
    load = next(load for load in np.arange(0, 1, 1e-4) if (1 - load) * math.exp(load) < 0.99)
    plan = plan_at_rate(service, 1000)
    assert plan.replicas == pytest.approx(1000 * 0.125 / load, rel=0.06)
    assert (plan.binding, service.max_requests_per_s) == ("timeToFirstToken", pytest.approx(8))


def test_the_count_holds_on_a_whole_fleet_and_a_smaller_one_does_not():
    objectives = Objectives(1.5, 0.08)
    plan = plan_at_rate(TokenService(MODEL, SIZES, objectives), 40)

    def attainment(replicas):
        trace = RateTrace(np.array([0.0, 1800.0]), np.array([40.0]))
        scenario = LlmScenario(trace, MODEL, ClusterModel(1), objectives, replicas, seed=7, sizes=SIZES)
        return replay(scenario, Static(replicas)).attainment

    assert attainment(plan.replicas) > 0.988 > attainment(plan.replicas - 2)


@pytest.mark.parametrize(
    ("objectives", "cache", "binding"),
    [
        (Objectives(0.5, 1.0), UNLIMITED_CACHE, "timeToFirstToken"),
        (Objectives(10.0, 0.05), UNLIMITED_CACHE, "timePerOutputToken"),
        (Objectives(10.0, 1.0, 12.0), UNLIMITED_CACHE, "latency"),
        (Objectives(2.0, 0.1), 12_000, "kvCache"),
        (Objectives(per_output_token_s=10.0), UNLIMITED_CACHE, "throughput"),
    ],
)
def test_it_names_what_a_replica_runs_out_of(objectives, cache, binding):
    plan = plan_at_rate(TokenService(replace(MODEL, kv_cache_tokens=cache), SIZES, objectives), 50)
    assert plan.binding == binding
    # The tokens alone take this long, whatever the batch.
    assert plan.replicas > 50 * (1400 * 100e-6 + 166 * 300e-6)
    assert plan.replicas == math.ceil(50 / plan.replica_rps - 1e-9)


def test_a_cache_of_the_peaks_size_changes_nothing_and_a_smaller_one_does():
    service = TokenService(MODEL, SIZES, Objectives(0.6, 0.05))
    unlimited = service.at_rate(2)

    def with_cache(tokens):
        return replace(service, model=replace(MODEL, kv_cache_tokens=tokens)).at_rate(2)

    assert with_cache(unlimited.most_kv_tokens).attainments == unlimited.attainments
    assert with_cache(unlimited.most_kv_tokens // 2).attainments[0] < unlimited.attainments[0]


def test_a_traces_bursts_take_more_replicas_than_its_mean_rate():
    arrivals_s = np.arange(0.0, 3000, 30).repeat(60)
    service = TokenService(MODEL, Sizes(np.full(6000, 1000), np.full(6000, 50)), Objectives(1.0))
    # Nine prompts fit in a second, so 60 at once take seven replicas even if they are dealt out evenly.
    assert plan_on_trace(service, RequestTrace(arrivals_s)).replicas >= 7
    assert plan_at_rate(service, 2).replicas == 1


def test_an_slo_out_of_reach_gives_the_least_of_each_objective():
    result = run(
        f"{TIMINGS} --prompt-tokens 3000 --output-tokens 101 --rate 1 --ttft 300ms --tpot 30ms --slo 5s --json"
    )
    found = json.loads(result.stdout)
    assert (result.exit_code, found["replicas"], found["binding"], found["policies"]) == (
        1,
        None,
        "timeToFirstToken",
        [],
    )
    # Two steps of prefill, then a hundred of decode.
    assert [each["least_latency_s"] for each in found["objectives"]] == pytest.approx([0.35, 0.0253, 0.35 + 2.53])
    assert "longer than the KV cache" in run(f"{TIMINGS} {LOAD} --ttft 1s --kv-cache-tokens 1199").stdout


def test_the_policy_may_be_for_any_type_that_runs_a_language_model(tmp_path):
    flags = f"{TIMINGS} {LOAD} --ttft 1s --save-policy {tmp_path}/p.yaml --server-type"
    assert "--server-type: must be one of nim, sglang," in run(f"{flags} tei").stderr
    figures(f"{flags} sglang")
    assert read_policy(tmp_path / "p.yaml").spec.server.type == "sglang"


def test_it_chooses_by_gpus_or_by_price_and_heeds_each_layouts_cache(tmp_path):
    flags = f"{LAYOUTS} {LOAD} --ttft 1s --tpot 120ms"
    free = figures(f"{flags} --save-policy {tmp_path}/p.yaml --server-type tensorrt-llm")
    assert (free["layout"], free["kv_cache_tokens"]) == ("chat/newer/2", None)
    assert free["gpus"] == min(each["gpus"] for each in free["layouts"]) == 2 * free["replicas"]
    spec = read_policy(tmp_path / "p.yaml").spec
    assert (spec.server.type, spec.server.model, spec.min_warm_replicas) == ("tensorrt-llm", "chat", free["replicas"])
    assert (spec.slo.time_to_first_token_s, spec.slo.time_per_output_token_s, spec.slo.latency_s) == (1, 0.12, None)

    cramped = figures(f"{flags} --layout-kv-cache '*/2=12000'")
    assert [each["binding"] for each in cramped["layouts"] if each["kv_cache_tokens"]] == ["kvCache"]
    # Another takes fewer GPUs, but only if its cache is large enough, which nobody has said.
    assert cramped["layout"] == "chat/newer/2"
    assert cramped["gpus"] > min(each["gpus"] for each in cramped["layouts"])
    assert figures(f"{flags} --layout-kv-cache '*=200000' --layout-kv-cache '*/2=12000'")["layout"] == "chat/newer/4"
    priced = figures(f"{flags} --price 10 --layout-price 'chat/older/*=1'")
    assert (priced["layout"], priced["cost_per_month"]) == ("chat/older/4", priced["gpus"] * 730)


def test_with_a_cold_start_the_best_layout_gets_a_replayed_policy(tmp_path):
    times_s = np.sort(np.random.default_rng(0).uniform(0, 300, 1500))
    (tmp_path / "t.csv").write_text("time_s,prompt_tokens,output_tokens\n" + "".join(f"{t},1000,50\n" for t in times_s))
    result = run(f"{LAYOUTS} --trace {tmp_path}/t.csv --ttft 2500ms --cold-start 30s --profile-layout 'chat/newer/*'")
    assert result.exit_code == 0
    assert "The layout is chat/newer/2. Each replica must cache" in " ".join(result.stdout.split())
    assert "coldStart: {initial: 30s}" in result.stdout


@pytest.mark.skipif(not SPLITWISE.exists(), reason="needs ../shared/samples/profiles")
def test_each_model_of_the_splitwise_table_gets_its_own_best_layout(tmp_path):
    found = figures(f"--profile {SPLITWISE} {LOAD} --ttft 1s --tpot 50ms --percentile 95 --report {tmp_path}/r.html")
    layouts = {each["layout"]: each for each in found["layouts"]}
    assert len(layouts) == 12
    assert [each["model"] for each in found["layouts"] if each["is_best"]] == ["bloom-176b", "llama2-70b"]
    assert len(found["policies"]) == 2
    # It was measured at 55 ms a token with one request.
    slow = layouts["llama2-70b/a100-80gb/2"]
    assert (slow["replicas"], slow["objectives"][1]["least_latency_s"]) == (None, pytest.approx(0.055, rel=0.05))
    assert "<td>llama2-70b/a100-80gb/2</td>" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{LAYOUTS} {LOAD}", "give a language model's SLO"),
        (f"{LAYOUTS} --ttft 1s --rate 1", "give the requests' sizes"),
        (f"{LAYOUTS} {LOAD} --ttft 1s --trace t.csv", "--prompt-tokens: this is for use without --trace"),
        (f"{LAYOUTS} {LOAD} --ttft 1s --profile-layout 'x*'", "no layout is called 'x*'"),
        (f"{LAYOUTS} {LOAD} --ttft 1s --layout-kv-cache 'x=9'", "no layout in this plan is called 'x'"),
        (f"{LAYOUTS} {LOAD} --ttft 1s --layout-price '*=nan'", "write LAYOUT=PRICE"),
        (f"{LAYOUTS} {LOAD} --ttft 1s --layout-price '*/4=1'", "'chat/newer/2' has no price"),
        (f"{LAYOUTS} {LOAD} --ttft 1s --gpus-per-replica 2", "these layouts differ in it"),
        (f"{TIMINGS} {LOAD} --ttft 1s --layout-price '*=1'", "for use with --profile"),
        (f"{TIMINGS} --ttft 1h --rate 1 --prompt-tokens 99999999 --output-tokens 1", "too many to simulate"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    result = run(flags)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_timings_are_called_extrapolated_only_past_the_most_requests_that_were_measured():
    steps = (Step(size=1, latency_s=0.01), Step(size=30.6, latency_s=0.02))
    layout, flags = Layout(name="", prefill=steps, decode=steps), SimpleNamespace(profile_timings="table")
    assert fit_notes(flags, layout, 31) == []
    assert fit_notes(flags, layout, 40) == ["The timings are extrapolated from 31 running requests to 40."]
