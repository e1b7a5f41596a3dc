import itertools
import json
import math
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.sim.plain_pipeline import play
from warmline.cli.main import app
from warmline.sim.server import ServerModel
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.pipeline.file import read_pipeline
from warmline.tools.plan.pipeline.model import Pipeline, Stage
from warmline.tools.plan.pipeline.plan import plan_pipeline
from warmline.tools.plan.pipeline.simulation import Question, Simulation
from warmline.tools.plan.pipeline.split import least_floor_gpus
from warmline.tools.plan.steady import Load, Service, Slo, simulate
from warmline.tools.policy_file import read_policy

EXAMPLE = Path(__file__).parents[2] / "examples/planning/pipeline.yaml"


def server(alpha_ms, beta_ms, max_batch, **more):
    return ServerModel(alpha_ms / 1000, beta_ms / 1000, max_batch, **more)


def question_of(stages, requests_per_s, slo_s, percentile=99):
    return Question(Pipeline(tuple(stages)), requests_per_s, Slo(slo_s, percentile))


def counts_of(plan):
    return tuple(stage.replicas for stage in plan.best)


def stage_latency_s(question, counts, percentile):
    return Simulation(question, question.run_requests).stage_latency_s(len(counts) - 1, counts, percentile)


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
    plan = plan_pipeline(question_of(stages, requests_per_s, slo_s))
    latencies_s, by_stage = play(stages, counts_of(plan), requests_per_s, 60_000)
    assert plan.predicted.attainment - plan.predicted.attainment_error >= 0.99
    assert np.mean(latencies_s <= slo_s) >= 0.99
    # The plain simulation's run is as noisy as the planner's.
    assert np.mean(latencies_s <= slo_s) == pytest.approx(plan.predicted.attainment, abs=0.005)
    percentile = plan.question.pipeline.stage_percentile(99)
    for planned, calls_s in zip(plan.best, by_stage, strict=True):
        assert np.percentile(calls_s, percentile) == pytest.approx(planned.latency_s, rel=0.12)
    floors = [
        nexus_floor(stage.server, planned.budget_s, plan.question.calls_per_s(index)).replicas
        for index, (stage, planned) in enumerate(zip(stages, plan.best, strict=True))
    ]
    assert np.mean(play(stages, floors, requests_per_s, 10_000)[0] <= slo_s) < 0.99


def test_no_lucky_run_gives_a_fleet_that_just_misses():
    stages = [Stage("a", server(1, 10, 32)), Stage("b", server(2, 10, 16), 0, 6), Stage("c", server(0.5, 2, 8), 1)]
    question = question_of(stages, 300, 0.1455)
    assert 0.985 < Simulation(replace(question, seed=99), 1_000_000).end_to_end((1, 6, 2)).attainment < 0.99
    assert all(counts_of(plan_pipeline(replace(question, seed=seed))) != (1, 6, 2) for seed in range(4))


def test_a_parents_batches_reach_a_stage_as_clumps():
    stages = [Stage("a", server(0.2, 80, 256)), Stage("b", server(1, 1, 4), 0)]
    planned_s = stage_latency_s(question_of(stages, 800, 0.3), (1, 2), 99.5)
    assert planned_s == pytest.approx(np.percentile(play(stages, [1, 2], 800, 40_000)[1][1], 99.5), rel=0.1)
    assert planned_s > 3 * simulate(Service(stages[1].server, Slo(0.3, 99.5)), Load(800), 2, 50_000).latency_s


def test_a_small_stage_behind_a_fleet_too_large_to_simulate_whole():
    stages = [Stage("a", server(0, 20, 1)), Stage("b", server(0.01, 5, 512), 0, 2)]
    truth_s = np.percentile(play(stages, [600, 1], 15_000, 60_000)[1][1], 99.67)
    assert stage_latency_s(question_of(stages, 15_000, 0.15), (600, 1), 99.67) == pytest.approx(truth_s, rel=0.05)


@pytest.mark.parametrize(
    ("stages", "requests_per_s", "slo_s"),
    [
        pytest.param(read_pipeline(EXAMPLE)[0].stages, 2000, 0.25, id="tree"),
        pytest.param(
            [Stage("a", server(2, 12, 32, gpus=2)), Stage("b", server(1, 45, 128), 0, 2.5)], 1000, 0.2, id="pair"
        ),
        pytest.param(
            [
                Stage("a", server(0, 20, 1)),
                Stage("b", server(3, 10, 4, gpus=0.5), 0),
                Stage("c", server(0, 30, 1, gpus=3), 1, 0.5),
            ],
            80,
            0.16,
            id="chain",
        ),
    ],
)
def test_an_exhaustive_search_finds_no_fleet_with_fewer_gpus(stages, requests_per_s, slo_s):
    question = question_of(stages, requests_per_s, slo_s)
    plan, run = plan_pipeline(question), Simulation(question, question.run_requests)
    gpus_of = question.pipeline.gpus
    # With fewer than these, a stage's queue grows for ever.
    busy = [math.ceil(question.busy_replicas(index)) for index in range(len(stages))]
    spare = gpus_of(counts_of(plan)) - gpus_of(busy)
    ranges = [
        range(least, least + int(spare / stage.server.gpus) + 1) for least, stage in zip(busy, stages, strict=True)
    ]
    fleets = [fleet for fleet in itertools.product(*ranges) if gpus_of(fleet) <= gpus_of(counts_of(plan))]
    holding = [fleet for fleet in fleets if run.holds(fleet)]
    assert len(fleets) > 5
    assert plan.is_proven
    assert counts_of(plan) in holding
    assert min(map(gpus_of, holding)) == gpus_of(counts_of(plan))


def test_a_stage_whose_batcher_is_quick_only_when_busy_is_not_enlarged():
    stages = [Stage("a", server(0, 10, 8, max_queue_delay_s=1.0)), Stage("b", server(0, 20, 1), 0, 0.2)]
    assert counts_of(plan_pipeline(question_of(stages, 1000, 0.1)))[0] == 2


def test_the_floor_is_the_best_by_the_nexus_rule():
    question = question_of([Stage("a", server(2, 12, 32)), Stage("b", server(1, 45, 128), 0, 2.5)], 1000, 0.25)
    by_hand = (
        math.ceil(1000 * (2 * a + 12) / a / 1000) + math.ceil(2500 * (b + 45) / b / 1000)
        for a in range(1, 33)
        for b in range(1, 129)
        if 2 * (2 * a + 12) + 2 * (b + 45) <= 250
    )
    assert least_floor_gpus(question) == min(by_hand)


def test_each_stage_gets_a_policy_that_keeps_it_as_planned(tmp_path):
    result = run(f"--slo 250ms --rate 2000 --json --price 2 --save-policy {tmp_path}/p.yaml --report {tmp_path}/p.html")
    figures = json.loads(result.stdout)
    specs = {name: read_policy(tmp_path / "p.yaml", name).spec for name in ("detector", "faces", "plates")}
    assert figures["gpus"] == 19.5
    for spec, stage in zip(specs.values(), figures["stages"], strict=True):
        assert stage["latency_s"] <= spec.slo.latency_s <= 1.05 * stage["latency_s"]
    assert np.dot([100 - spec.slo.percentile for spec in specs.values()], (1, 2.5, 0.3)) <= 1
    counts = [spec.min_warm_replicas for spec in specs.values()]
    assert counts == [stage["replicas"] for stage in figures["stages"]]
    assert figures["floor_gpus"] < figures["gpus"] == np.dot(counts, (1, 1, 0.5)) < figures["even_split"]["gpus"]
    assert [stage["budget_s"] for stage in figures["even_split"]["stages"]] == [0.125] * 3
    assert figures["cost_per_month"] == figures["gpus"] * 730 * 2
    assert "<td>plates</td>" in (tmp_path / "p.html").read_text()


def test_an_slo_out_of_reach_gives_the_least_and_that_can_be_planned():
    result = run("--slo 59ms --rate 1 --json")
    figures = json.loads(result.stdout)
    assert (result.exit_code, figures["least_latency_s"], figures["policies"]) == (1, 0.014 + 0.046, [])
    result = run("--slo 60ms --rate 1 --percentile 90")
    assert result.exit_code == 0
    assert "equal part of the SLO cannot hold it" in result.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rate 1", "give a pipeline --slo"),
        ("--slo 1s --rate 1 --name x", "--name: this is for one model"),
        ("--slo 1s --trace t.csv", "a pipeline is planned at a fixed rate"),
        ("--slo 1s --rate 1 --decimal comma", "--decimal: this is for one model"),
        ("--slo 1s --rate 1e9", "faces would get 2.5e+09 calls a second"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    result = run(flags)
    assert (result.exit_code, message in result.stderr) == (2, True)
