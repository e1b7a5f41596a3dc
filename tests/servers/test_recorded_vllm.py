"""The decision on recorded runs of real vLLM servers, against what their clients offered and saw."""

import json
import lzma
from functools import cache
from pathlib import Path
from statistics import fmean

import pytest

from tests.core.builders import policy
from warmline import Pod
from warmline.autoscaler import PodReader
from warmline.core.decide import State, decide

RUNS = Path(__file__).parents[3] / "shared/vllm/runs"
pytestmark = pytest.mark.skipif(not RUNS.is_dir(), reason="the recorded runs are not beside this checkout")

# By run, the tokens a second at which a replica held the SLO, and at which it missed.
HELD_AND_MISSED = dict.fromkeys(("two-replicas", "near-capacity", "refusals", "rust-frontend-timeouts"), (3206, 3556))
HELD_AND_MISSED["small-cache"] = (2350, 2920)
EPOCH_S, TICK_S = 1.8e9, 15


@cache
def played(run):
    """Its phases with load, and the decision at each tick."""
    head, *rows = map(json.loads, lzma.decompress((RUNS / f"{run}.jsonl.xz").read_bytes()).splitlines())
    slo = {"timeToFirstToken": "1s", "timePerOutputToken": "75ms"}
    spec = policy(server={"type": "vllm", "model": "chat"}, slo=slo, coldStart={"fixed": "1m"})
    reader, state, decisions = PodReader(spec), State(), {}
    for at_s in range(TICK_S, round(rows[-1]["scraped_s"]) + TICK_S, TICK_S):
        latest = {row["pod"]: row for row in rows if row["scraped_s"] <= at_s}
        pods = [
            Pod(name, EPOCH_S - 100, EPOCH_S - 40, EPOCH_S + row["scraped_s"], row["samples"])
            for name, row in latest.items()
        ]
        told = reader.observe(EPOCH_S + at_s, len({row["pod"] for row in rows}), pods, TICK_S)
        decisions[at_s], state = decide(spec, state, told, EPOCH_S + at_s)
    return {phase["name"]: phase for phase in head["phases"] if "offered_tokens_per_s" in phase}, decisions


def during(run, name):
    """From the first sample that lies wholly inside the phase."""
    phases, decisions = played(run)
    start_s, end_s = phases[name]["start_s"] + 2 * TICK_S, phases[name]["end_s"]
    return [decision for at_s, decision in decisions.items() if start_s <= at_s <= end_s and decision.need]


@pytest.mark.parametrize("run", HELD_AND_MISSED)
def test_demand_is_what_was_offered_in_every_phase(run):
    for name, phase in played(run)[0].items():
        demand = fmean(decision.need.demand.items_per_s for decision in during(run, name))
        assert demand == pytest.approx(phase["offered_tokens_per_s"], rel=0.15), name


@pytest.mark.parametrize("run", HELD_AND_MISSED)
def test_capacity_is_never_far_above_the_truth_and_after_ten_minutes_never_far_below(run):
    held, missed = HELD_AND_MISSED[run]
    for at_s, decision in played(run)[1].items():
        if decision.capacity:
            assert 0.85 * held * (at_s >= 600) <= decision.capacity.likely_items_per_s <= 1.1 * missed, at_s


@pytest.mark.parametrize(
    ("run", "name"),
    [("two-replicas", "giveup-18"), ("rust-frontend-timeouts", "giveup-18"), ("small-cache", "overload-11")],
)
def test_an_overload_leaves_the_capacity_where_it_was(run, name):
    phases, decisions = played(run)
    before, after = (decisions[phases[name][edge] + lag_s].capacity for edge, lag_s in (("start_s", 0), ("end_s", 90)))
    assert after.likely_items_per_s == pytest.approx(before.likely_items_per_s, rel=0.1)


@pytest.mark.parametrize("run", ["two-replicas", "rust-frontend-timeouts"])
def test_clients_that_gave_up_are_misses(run):
    phases, decisions = played(run)
    end_s = phases["giveup-18"]["end_s"]
    weighed = [
        (each["offered_requests_per_s"] * (each["end_s"] - each["start_s"]), each["tpot_within_75ms"])
        for each in phases.values()
        if each["end_s"] <= end_s
    ]
    truth = sum(requests * share for requests, share in weighed) / sum(requests for requests, _ in weighed)
    [per_token] = [each for each in decisions[end_s].tokens.objectives if each.name == "timePerOutputToken"]
    assert per_token.share == pytest.approx(truth, abs=0.03)


def test_clients_that_stop_reading_an_answer_are_no_misses():
    assert during("two-replicas", "abort-6")[-1].attainment.share > 0.995


def test_refusals_are_named_as_overload():
    for decision in during("refusals", "refused-28"):
        assert decision.signal_problem is None and decision.desired_replicas >= 4
        assert "overloaded" in decision.explain() and "refused" in decision.explain()
