"""Whatever the signals say, the decision stays within its promises."""

import json
import math
from collections import defaultdict
from dataclasses import fields, is_dataclass, replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.builders import KNOWN, TICK_S, Story, counts, load, pod, policy
from tests.core.plain_fleet import Model, PlainFleet
from warmline.api.reasons import Reason
from warmline.api.status import Status
from warmline.controller.outcome import Decided
from warmline.controller.policy import Policy
from warmline.controller.report.status import build_status
from warmline.core.decide import State, decide
from warmline.core.observation import Observation, Pod, PodStart, SignalProblem
from warmline.kube.client import PolicyRef

LEAST, MOST = 2, 30
WILD = [math.nan, math.inf, -math.inf, -1.0, 1e300]

amounts = st.sampled_from([0, 1e-300, 1, 2, 7.5, 150, 4000, 1e9])
times = st.sampled_from([0, 1e-300, 1e-6, 0.001, 0.4, 0.5, 3, 1e4])
wild = st.sampled_from(WILD)
quantiles = st.sampled_from([((0.5, 1.0),), ((0.5, 1e-6), (0.99, 1e-6)), ((0.5, 1.0), (0.999, 9.0))]) | st.lists(
    st.tuples(st.sampled_from([0, 0.5, 0.99, 1, *WILD]), times | wild), max_size=3
).map(tuple)
figures = (
    dict.fromkeys(("requests", "items", "failures", "batches"), amounts)
    | dict.fromkeys(("mean_latency_s", "mean_queue_s", "mean_compute_s", "other_busy_share"), times)
    | {"pending": st.none() | amounts, "pending_growth": st.sampled_from([-100, 0, 100])}
)
# Changes to a healthy sample: none, some figures, all of them, or one that cannot be true.
readings = st.one_of(
    st.just({}),
    st.fixed_dictionaries({}, optional=figures | {"latency_quantiles": quantiles}),
    st.fixed_dictionaries(figures | {"latency_quantiles": quantiles}),
    st.dictionaries(st.sampled_from([*figures, "start_s", "end_s"]), wild, min_size=1, max_size=1),
)
marks = st.sampled_from([{}, {}, {"ready_s": None}, {"scheduled_s": None, "running_s": None, "ready_s": None}]) | (
    st.dictionaries(st.sampled_from(["created_s", "scheduled_s", "running_s", "ready_s"]), wild | amounts, max_size=2)
)
groups = st.fixed_dictionaries(
    {
        "names": st.sampled_from(["abc", "abcd", "a", "de", "fghijklm"]),
        "reading": st.none() | readings | readings,
        "marks": marks,
        "template": st.sampled_from(["first", "first", "second"]),
        "activity": st.sampled_from([None, 0, 0.9, *WILD]),
        "is_replaced_each_tick": st.sampled_from([False, False, False, True]),
    }
)
phases = st.fixed_dictionaries(
    {
        "groups": st.lists(groups, max_size=2) | st.lists(groups, min_size=1, max_size=1),
        "requests_per_s": st.sampled_from([0, 0.1, 3, 12, 19]),
        "ticks": st.integers(1, 14),
        "jump_s": st.sampled_from([0, 0, 0, 0, -15, -500, -1e6, 100, 1e6]),
        "replicas": st.sampled_from([None] * 12 + [0, 1, 20, 1000, *WILD]),
        "signal_problem": st.sampled_from([None] * 5 + [SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "away")]),
        "awaits_history": st.sampled_from([False, False, False, True]),
    }
)
policies = st.builds(
    lambda profile, fallback: policy(
        profile=profile, fallbackReplicas=fallback, minWarmReplicas=LEAST, maxReplicas=MOST
    ),
    st.sampled_from([None, KNOWN, {"instances": 3}]),
    st.sampled_from([None, 6]),
)


def seeded(examples):
    return settings(derandomize=True, deadline=None, max_examples=examples, database=None, report_multiple_bugs=False)


def pods_of(phase, now_s):
    pods = {}
    for group in phase["groups"]:
        reading = group["reading"]
        sample = None if reading is None else replace(load(phase["requests_per_s"], now_s), **reading)
        for name in group["names"]:
            uid, created_s = (f"{name}{now_s}", now_s - 150) if group["is_replaced_each_tick"] else (name, -1000.0)
            start = replace(PodStart(created_s, created_s + 1, created_s + 9, created_s + 120), **group["marks"])
            pods[uid] = Pod(uid, uid, group["template"], start, sample, group["activity"])
    return tuple(pods.values())


def play(spec, script):
    """Yields each decision, with the state and the time after it."""
    state, replicas, now_s = State(), 5, 0.0
    for phase in script:
        now_s += phase["jump_s"]
        replicas = replicas if phase["replicas"] is None else phase["replicas"]
        for _ in range(phase["ticks"]):
            now_s += TICK_S
            pods, awaits_history = pods_of(phase, now_s), phase["awaits_history"]
            observation = Observation(replicas, pods, TICK_S, phase["signal_problem"], awaits_history=awaits_history)
            decision, state = decide(spec, state, observation, now_s)
            yield decision, state, now_s
            replicas = decision.desired_replicas or 3


def longest(value):
    """The longest collection in a state, but for the demand history, which has a test of its own length."""
    if is_dataclass(value):
        return max(longest(getattr(value, each.name)) for each in fields(value) if each.name != "history")
    if isinstance(value, dict | tuple | frozenset):
        return max([len(value), *map(longest, value.values() if isinstance(value, dict) else value)])
    return len(value) if isinstance(value, np.ndarray) else 0


@seeded(200)
@given(policies, st.lists(phases, min_size=1, max_size=6))
def test_no_input_raises_or_breaks_the_bounds_and_bad_signals_lower_the_count_only_to_meet_one(spec, script):
    owner = Policy(PolicyRef("a", "b", "c"), 1, spec, Status())
    for decision, _, _ in play(spec, script):
        current, desired = decision.current_replicas, decision.desired_replicas
        assert LEAST <= desired <= MOST or desired == current == 0
        assert decision.signal_problem is None or desired >= min(current, MOST)
        json.dumps(build_status(owner, Decided(decision), Status(), 0).model_dump(mode="json"), allow_nan=False)


@seeded(40)
@given(st.lists(phases, min_size=1, max_size=4))
def test_no_input_leaves_a_mark_that_keeps_it_from_meeting_a_later_load(script):
    story = Story(4, maxReplicas=MOST)
    *_, (_, story.state, story.now_s) = play(story.spec, script)
    for _ in range(8):
        sample = load(19, story.now_s + TICK_S, pending=150, pending_growth=150, mean_queue_s=6, mean_latency_s=7)
        ready = [pod(number, sample, created_s=story.now_s - 1e4) for number in range(4)]
        starting = [pod(number, created_s=story.now_s, ready=False) for number in range(4, story.replicas)]
        decision = story.see(ready + starting)
    assert decision.desired_replicas >= 7


@seeded(60)
@given(st.lists(phases, max_size=3), st.integers(1, MOST), st.floats(0, 1))
def test_for_the_same_learned_state_more_demand_never_lowers_the_count(script, replicas, offset):
    story = Story(replicas, minWarmReplicas=LEAST, maxReplicas=MOST)
    for _, state, now_s in play(story.spec, script):
        story.state, story.now_s = state, now_s
    story.run(12, 11 * replicas)
    state, now_s, replicas = story.state, story.now_s + TICK_S, story.replicas

    by_choice = defaultdict(list)
    for requests_per_s in np.array([0, 4, 8, *range(10, 22), 25, 30, 45, 60]) + offset:
        # What a pod cannot serve stays in its queue.
        excess = max(0.0, requests_per_s - 19) * TICK_S
        sample = load(min(requests_per_s, 19), now_s, pending=excess, pending_growth=excess)
        pods = tuple(pod(number, sample) for number in range(replicas))
        decision, after = decide(story.spec, state, Observation(replicas, pods, TICK_S), now_s)
        # A sample can itself tip the replay to another forecast, which is another learned state.
        by_choice[after.planner.choice].append(decision.desired_replicas)
    assert all(desired == sorted(desired) for desired in by_choice.values())


@seeded(20)
@given(st.integers(1, 5), st.floats(1.5, 6), st.sampled_from([120, 300, 600]), st.integers(0, 99))
def test_one_shortage_is_ordered_once(replicas, overload, cold_start_s, seed):
    fleet = PlainFleet(Model(), replicas, policy(profile=KNOWN), cold_start_s=cold_start_s, seed=seed)
    requests_per_s = overload * 20 * replicas
    ordered = counts(fleet.run(cold_start_s, requests_per_s))
    # The second sample completes the order. Only the noise of later ones may add to it.
    assert ordered[1] >= requests_per_s / 20
    assert max(ordered) <= 1.15 * ordered[1] + 1
    assert max(ordered) <= 1.3 * requests_per_s / 15 + 1


@seeded(12)
@given(policies, st.lists(phases, min_size=2, max_size=4))
def test_the_state_stays_bounded(spec, script):
    # Pods that come and go under a healthy load feed every memory, whatever the rest of the script does.
    turnover = {"names": "xyz", "reading": {}, "marks": {}, "template": "first", "activity": 0.9}
    script = [*script, script[0] | {"groups": [turnover | {"is_replaced_each_tick": True}], "ticks": 5}]
    for _, state, _ in play(spec, script * (400 // sum(each["ticks"] for each in script))):
        assert longest(state) <= 64
