from dataclasses import replace

import numpy as np
import pytest

from tests.core.builders import KNOWN, TICK_S, Story, counts, load, pod, policy
from warmline.api.reasons import Reason
from warmline.core.decide import State
from warmline.core.observation import SignalProblem, WakeFault, WakeReading
from warmline.core.token_load import TokenLoad

WAKE = {"minWarmReplicas": 0, "wake": {"source": "gateway", "service": "detector"}}
# The pods start in 120 s, so the lead time is 150 s, and three of those make the idle time.
LEAD_TICKS, IDLE_TICKS = 10, 30
UNREADABLE = WakeFault("SourceUnreadable", "the gateway is not scraped")


class Sleeper(Story):
    def __init__(self, replicas=1, **fields):
        super().__init__(replicas, **(WAKE | fields))
        self.told = {"wake": WakeReading()}

    def gateway(self, **fields):
        self.told["wake"] = replace(self.told["wake"], **fields)

    def call(self, requests_per_s=0.02):
        self.gateway(last_request_s=self.now_s + TICK_S, requests_per_s=requests_per_s)

    def serve(self, ticks, requests_per_s):
        for _ in range(ticks):
            self.call(requests_per_s)
            self.run(1, requests_per_s)
        self.gateway(requests_per_s=0.0)

    def rest(self, ticks, **fields):
        return [self.see(self.pods(0, **fields) if self.replicas else []) for _ in range(ticks)]

    def start(self, ticks):
        starting = [pod("new", created_s=self.now_s, ready=False)]
        return [self.see(starting) for _ in range(ticks)]


def asleep(**fields):
    story = Sleeper(**fields)
    story.serve(20, 5)
    assert story.rest(IDLE_TICKS + 5)[-1].current_replicas == 0
    return story


@pytest.mark.parametrize(
    ("fields", "ticks"),
    [
        ({}, IDLE_TICKS),
        ({"coldStart": {"fixed": "270s"}}, 60),
        ({"coldStart": {"fixed": "1s"}}, 20),
        ({"scaleDown": {"delay": "2m"}}, 8),
        ({"scaleDown": {"delay": "0s"}}, 4),
        ({"scaleDown": {"delay": "0s"}, "latency": "90s"}, 12),
    ],
)
def test_it_goes_to_zero_after_the_idle_time_and_says_what_holds_it(fields, ticks):
    story = Sleeper(**fields)
    story.serve(20, 5)
    decisions = story.rest(ticks + 2)
    assert counts(decisions) == [1] * (ticks - 1) + [0] * 3
    assert decisions[ticks - 2].reason is Reason.SCALE_DOWN_DELAYED
    assert "the last replica will be removed in 15s" in decisions[ticks - 2].note
    assert [(each.reason, each.signal_problem) for each in decisions[-3:]] == [(Reason.IDLE, None)] * 3


def test_a_large_fleet_is_gone_by_the_idle_time_too():
    story = Sleeper(30, scaleDown={"maxStep": 1})
    story.serve(20, 300)
    assert counts(story.rest(IDLE_TICKS)).index(0) == IDLE_TICKS - 1


def test_a_warm_minimum_keeps_its_replica_and_leaves_a_zero_that_someone_set():
    story = Sleeper(minWarmReplicas=1, fallbackReplicas=3, schedules=[always(2)])
    assert set(counts(story.rest(3 * IDLE_TICKS))) == {2}
    story.replicas = 0
    story.call()
    assert {(each.desired_replicas, each.reason) for each in story.rest(IDLE_TICKS)} == {(0, Reason.SCALING_DISABLED)}


def always(replicas):
    return {"cron": "* * * * *", "timeZone": "UTC", "duration": "1h", "minWarmReplicas": replicas}


def test_raising_the_minimum_of_a_sleeping_target_wakes_it():
    story = asleep()
    story.spec = policy(profile=KNOWN, minWarmReplicas=2)
    assert (story.see([]).reason, story.replicas) == (Reason.WARM_MINIMUM, 2)
    story.rest(2)
    story.replicas = 0
    assert story.see([]).reason is Reason.SCALING_DISABLED


@pytest.mark.parametrize(
    "fields",
    [
        {"pending": 1},
        {"failures": 1},
        {"other_busy_share": 0.01},
        {"tokens": TokenLoad(running=1)},
        {"tokens": TokenLoad(output_tokens=9)},
        {"activity": 0.9},
    ],
    ids=str,
)
def test_any_sign_of_work_keeps_the_replica(fields):
    story = Sleeper()
    story.serve(5, 5)
    assert min(counts(story.rest(3 * IDLE_TICKS, **fields))) >= 1
    assert story.rest(3 * IDLE_TICKS)[-1].desired_replicas == 0


def test_requests_that_only_the_gateway_or_only_the_pods_see_start_the_wait_again():
    story = Sleeper()
    story.serve(5, 5)
    story.rest(IDLE_TICKS - 2)
    story.call()
    assert set(counts(story.rest(IDLE_TICKS - 2))) == {1}
    story.run(1, 1 / TICK_S)
    assert counts(story.rest(IDLE_TICKS)).index(0) == IDLE_TICKS - 1


@pytest.mark.parametrize("trouble", ["no Prometheus", "not scraped", "a gap in the ticks", "a restart"])
def test_time_that_was_not_seen_is_not_idle_time(trouble):
    story = Sleeper()
    story.rest(IDLE_TICKS - 2)
    if trouble == "no Prometheus":
        story.see(story.pods(0), SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "down"))
    elif trouble == "not scraped":
        story.see([pod(0)])
    elif trouble == "a restart":
        story.state = State()
    else:
        story.now_s += 3600
    assert counts(story.rest(IDLE_TICKS + 1)).index(0) >= IDLE_TICKS - 1


@pytest.mark.parametrize("fault", [UNREADABLE, WakeFault("UnknownSource", "no such source"), None])
def test_without_a_wake_signal_one_replica_stays(fault):
    story = Sleeper()
    story.told = {"wake": fault and WakeReading(fault=fault)}
    decisions = story.rest(3 * IDLE_TICKS)
    assert set(counts(decisions)) == {1}
    assert decisions[-1].reason is Reason.NO_WAKE_SIGNAL


def test_a_source_that_is_taken_away_brings_a_replica_back():
    story = asleep()
    story.gateway(fault=WakeFault("UnknownSource", "no such source"))
    assert (story.see([]).reason, story.replicas) == (Reason.NO_WAKE_SIGNAL, 1)


def test_a_mistyped_service_keeps_a_replica_until_its_counter_moves():
    story = Sleeper()
    story.gateway(other_services=("detector-http",))
    assert story.run(4, 5)[-1].wake.fault is None
    last = story.rest(3 * IDLE_TICKS)[-1]
    assert (last.desired_replicas, last.reason, last.wake.fault.cause) == (1, "NoWakeSignal", "RequestsNotCounted")
    assert "counts for: detector-http" in last.note
    story.call()
    assert story.rest(IDLE_TICKS + 1)[-1].desired_replicas == 0


@pytest.mark.parametrize(("bypassing_ticks", "replicas"), [(3, 0), (IDLE_TICKS + 5, 1)])
def test_a_counter_that_stops_while_requests_go_on_keeps_a_replica(bypassing_ticks, replicas):
    story = Sleeper()
    story.serve(2 * IDLE_TICKS, 5)
    story.run(bypassing_ticks, 5)
    assert story.rest(3 * IDLE_TICKS)[-1].desired_replicas == replicas


def test_a_woken_pod_has_its_chance_and_brings_no_fallback():
    story = asleep(fallbackReplicas=5, scaleDown={"delay": "1m"})
    story.call()
    decisions = [story.see([]), *story.start(2 * LEAD_TICKS)]
    assert {(each.desired_replicas, each.reason) for each in decisions} == {(1, Reason.WOKEN)}
    assert {each.signal_problem.reason for each in decisions[1:]} == {Reason.LEARNING}
    fresh = pod("new", created_s=story.now_s - 300, start_s=300)
    assert counts([story.see([fresh]) for _ in range(2)]) == [1, 1]
    assert counts([story.see([replace(fresh, load=load(0, story.now_s + TICK_S))]) for _ in range(6)])[:3] == [1] * 3
    assert story.replicas == 0


def test_a_woken_pod_that_is_never_ready_is_a_signal_problem():
    story = asleep()
    story.call()
    story.see([])
    decisions = story.start(20 * LEAD_TICKS)
    assert set(counts(decisions)) == {1}
    assert decisions[-1].signal_problem.reason is Reason.PODS_NOT_READY


@pytest.mark.parametrize(
    ("requests_per_s", "fields", "replicas"),
    [(0.02, {}, 1), (35, {}, 3), (1e6, {}, 4), (35, {"scaleUp": {"maxStarting": 2}}, 2), (35, {"maxReplicas": 2}, 2)],
)
def test_it_wakes_to_what_the_gateways_rate_needs_within_bounds(requests_per_s, fields, replicas):
    story = asleep(**fields)
    story.call()
    story.see([])
    story.call(requests_per_s)
    assert counts(story.start(3)) == [replicas] * 3


def test_a_wake_whose_write_failed_is_asked_for_again():
    story = asleep()
    story.call()
    for _ in range(IDLE_TICKS):
        story.replicas = 0
        assert story.see([]).reason is Reason.WOKEN


@pytest.mark.parametrize(
    ("request_ago_s", "scaled_ago_s", "replicas"), [(100, 200, 1), (300, 200, 0), (100, None, 1), (1000, 2000, 0)]
)
def test_after_a_restart_only_a_request_since_the_last_scaling_wakes(request_ago_s, scaled_ago_s, replicas):
    story = Sleeper(0)
    story.gateway(last_request_s=-request_ago_s, scaled_at_s=scaled_ago_s and -scaled_ago_s)
    assert story.see([]).desired_replicas == replicas


@pytest.mark.parametrize("is_prometheus_down", [True, False])
def test_the_fallback_rises_from_zero_only_once_signals_are_missing(is_prometheus_down):
    story, by_default, without = asleep(fallbackReplicas=3), asleep(), asleep(fallbackReplicas=0)
    assert set(counts(story.rest(5 * LEAD_TICKS))) == {0}
    signal_problem = SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "down") if is_prometheus_down else None
    for each in (story, by_default, without):
        each.gateway(fault=UNREADABLE)
    decisions = [story.see([], signal_problem) for _ in range(LEAD_TICKS + 1)]
    assert counts(decisions) == [0] * LEAD_TICKS + [3]
    assert decisions[-1].reason is Reason.FALLBACK
    assert decisions[0].signal_problem.reason is (
        Reason.PROMETHEUS_UNAVAILABLE if signal_problem else Reason.NO_WAKE_SIGNAL
    )
    assert counts([by_default.see([], signal_problem) for _ in range(LEAD_TICKS + 1)]) == [0] * LEAD_TICKS + [1]
    assert set(counts([without.see([], signal_problem) for _ in range(5 * LEAD_TICKS)])) == {0}


@pytest.mark.parametrize("reading", [{}, {"fault": UNREADABLE, "may_be_idle": True}])
def test_by_default_a_target_sleeps_on_while_its_requests_would_be_seen(reading):
    story = asleep()
    story.gateway(**reading)
    signal_problem = None if reading else SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "the servers' query fails")
    assert set(counts([story.see([], signal_problem) for _ in range(3 * LEAD_TICKS)])) == {0}


def test_a_paused_policy_neither_sleeps_nor_wakes_and_a_shadow_only_says_so():
    paused = Sleeper(mode="Paused")
    assert set(counts(paused.rest(2 * IDLE_TICKS))) == {1}
    paused.replicas = 0
    paused.call()
    assert paused.see([]).desired_replicas == 0
    assert Sleeper(3, mode="Shadow").rest(2 * IDLE_TICKS)[-1].explain("Would scale").startswith("Would scale 3 -> 0")


def test_a_spike_declared_as_a_rate_is_kept_warm():
    assert min(counts(Sleeper(spike={"itemsPerSecond": 5}).rest(3 * IDLE_TICKS))) == 1
    assert asleep(spike={"percent": 50}).replicas == 0


def test_history_holds_zeros_for_a_sleep_and_a_gap_for_an_outage():
    story = asleep(fallbackReplicas=0)
    story.rest(40)
    story.gateway(fault=UNREADABLE)
    story.rest(40)
    story.gateway(fault=None)
    story.rest(1)
    minutes = story.state.planner.forecaster.history.items_per_s
    assert np.isnan(minutes[-8:]).all()
    assert (minutes[-18:-11] == 0).all()


def test_the_last_replica_waits_for_the_activator_whose_silence_under_load_is_no_fault():
    story = Sleeper(wake={"service": "detector"})
    story.gateway(is_in_place=False)
    story.run(3 * IDLE_TICKS, 5)
    last = story.rest(2 * IDLE_TICKS)[-1]
    assert (last.desired_replicas, last.reason) == (1, Reason.AWAITING_ACTIVATOR)
    story.gateway(is_in_place=True)
    assert counts(story.rest(1)) == [0]


def test_held_requests_that_reach_a_pod_at_once_do_not_lower_its_capacity():
    def capacity_after(**released):
        story = Sleeper(wake={"service": "detector"}, profile=None, maxReplicas=1)
        before = story.run(40, 10)[-1].capacity.likely_items_per_s
        story.gateway(**{name: story.now_s + at_s for name, at_s in released.items()})
        slow = {"mean_latency_s": 1.5, "mean_queue_s": 0.7, "latency_quantiles": ((0.5, 1.7), (0.99, 4.0))}
        return story.run(4, 10, **slow)[-1].capacity.likely_items_per_s / before

    assert capacity_after() < 0.97 < capacity_after(released_s=1)
