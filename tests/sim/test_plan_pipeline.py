import json
import math
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner
from warmline.tools.plan.pipeline.stages import Stages

from tests.sim.plain_pipeline import play
from warmline.cli.main import app
from warmline.sim.server import ServerModel
from warmline.tools.plan.pipeline.file import read_pipeline
from warmline.tools.plan.pipeline.model import Pipeline, Stage
from warmline.tools.plan.pipeline.plan import plan_pipeline
from warmline.tools.plan.steady import Load, Service, Slo, simulate
from warmline.tools.policy_file import read_policy

EXAMPLE = Path(__file__).parents[2] / "examples/planning/pipeline.yaml"


def server(alpha_ms, beta_ms, max_batch, **more):
    return ServerModel(alpha_ms / 1000, beta_ms / 1000, max_batch, **more)


def stages_of(stages, requests_per_s, slo_s, percentile=99):
    return Stages(Pipeline(tuple(stages)), requests_per_s, Slo(slo_s, percentile))


def run(flags):
    return CliRunner().invoke(app, shlex.split(f"plan --pipeline {EXAMPLE} {flags}"))


@pytest.mark.parametrize(
    ("stages", "requests_per_s", "slo_s"),
    [
        pytest.param(read_pipeline(EXAMPLE)[0].stages, 2000, 0.25, id="tree"),
        pytest.param(
            [Stage("a", server(1, 10, 32)), Stage("b", server(2, 10, 16), 0, 6), Stage("c", server(0.5, 2, 8), 1)],
            300,
            0.15,
            id="a request's calls meet again two stages down",
        ),
        pytest.param(
            [Stage("a", server(1, 10, 32, service_spread=0.5)), Stage("b", server(2, 10, 16), 0, 3.5)],
            500,
            0.2,
            id="long tail",
        ),
    ],
)
def test_the_plan_holds_in_an_independent_simulation(stages, requests_per_s, slo_s):
    plan = plan_pipeline(stages_of(stages, requests_per_s, slo_s))
    latencies_s, by_stage = play(stages, plan.best.counts, requests_per_s, 40_000)
    assert np.mean(latencies_s <= slo_s) >= 0.99
    for planned, calls_s in zip(plan.best.stages, by_stage, strict=True):
        assert np.percentile(calls_s, plan.stages.call_percentile) == pytest.approx(planned.outcome.latency_s, rel=0.12)
    floors = [each.floor.replicas for each in plan.best.stages]
    assert np.mean(play(stages, floors, requests_per_s, 10_000)[0] <= slo_s) < 0.99


def test_a_parents_batches_reach_a_stage_as_clumps():
    stages = [Stage("a", server(0.2, 80, 256)), Stage("b", server(1, 1, 4), 0)]
    planned = stages_of(stages, 800, 0.3).outcome(1, [1], 2)
    assert planned.latency_s == pytest.approx(np.percentile(play(stages, [1, 2], 800, 40_000)[1][1], 99.5), rel=0.1)
    assert planned.latency_s > 3 * simulate(Service(stages[1].server, Slo(0.3, 99.5)), Load(800), 2, 50_000).latency_s


def test_a_small_stage_behind_a_fleet_too_large_to_record_whole():
    stages = [Stage("a", server(0, 20, 1)), Stage("b", server(0.01, 5, 512), 0, 2)]
    planned = stages_of(stages, 15_000, 0.15).outcome(1, [600], 1)
    truth_s = np.percentile(play(stages, [600, 1], 15_000, 60_000)[1][1], 99.67)
    assert planned.latency_s == pytest.approx(truth_s, rel=0.05)


def test_no_pair_of_counts_with_fewer_gpus_fits_the_slo():
    stages = [Stage("a", server(2, 12, 32, gpus=2)), Stage("b", server(1, 45, 128), 0, 2.5)]
    simulated = stages_of(stages, 1000, 0.25)
    plan = plan_pipeline(simulated)
    fitting = [
        2 * first + second
        for first in range(3, 7)
        for second in range(4, 15 - 2 * first + 1)
        if simulated.outcome(0, [], first).latency_s + simulated.outcome(1, [first], second).latency_s <= 0.25
    ]
    assert plan.best.gpus == min(fitting) < plan.even.gpus


def test_the_floor_is_the_best_by_the_nexus_rule():
    plan = plan_pipeline(stages_of([Stage("a", server(2, 12, 32)), Stage("b", server(1, 45, 128), 0, 2.5)], 1000, 0.25))
    by_hand = (
        math.ceil(1000 * (2 * a + 12) / a / 1000) + math.ceil(2500 * (b + 45) / b / 1000)
        for a in range(1, 33)
        for b in range(1, 129)
        if 2 * (2 * a + 12) + 2 * (b + 45) <= 250
    )
    assert plan.floor_gpus == min(by_hand)


def test_each_stage_gets_a_policy_and_their_budgets_fit_the_slo(tmp_path):
    result = run(f"--slo 250ms --rate 2000 --json --price 2 --save-policy {tmp_path}/p.yaml --report {tmp_path}/p.html")
    figures = json.loads(result.stdout)
    specs = {name: read_policy(tmp_path / "p.yaml", name).spec for name in ("detector", "faces", "plates")}
    for last in ("faces", "plates"):
        assert specs["detector"].slo.latency_s + specs[last].slo.latency_s == pytest.approx(0.25)
    assert np.dot([100 - spec.slo.percentile for spec in specs.values()], (1, 2.5, 0.3)) <= 1
    counts = [spec.min_warm_replicas for spec in specs.values()]
    assert counts == [stage["replicas"] for stage in figures["stages"]]
    assert figures["floor_gpus"] < figures["gpus"] == np.dot(counts, (1, 1, 0.5)) < figures["even_split"]["gpus"]
    assert [stage["budget_s"] for stage in figures["even_split"]["stages"]] == [0.125] * 3
    assert figures["cost_per_month"] == figures["gpus"] * 730 * 2
    assert "What GPUs buy at faces" in (tmp_path / "p.html").read_text()


def test_an_slo_out_of_reach_gives_the_least_and_that_can_be_planned():
    result = run("--slo 59ms --rate 1 --json")
    figures = json.loads(result.stdout)
    assert (result.exit_code, figures["least_latency_s"], figures["policies"]) == (1, 0.014 + 0.046, [])
    result = run("--slo 60ms --rate 1 --percentile 90")
    assert result.exit_code == 0
    assert "An even split cannot hold it" in result.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rate 1", "give a pipeline --slo"),
        ("--slo 1s --rate 1 --name x", "--name: this is for one model"),
        ("--slo 1s --trace t.csv", "a pipeline is planned at a fixed rate"),
        ("--slo 1s --rate 1e9", "faces would get 2.5e+09 calls a second"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    result = run(flags)
    assert (result.exit_code, message in result.stderr) == (2, True)
