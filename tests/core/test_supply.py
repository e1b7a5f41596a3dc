from dataclasses import replace

import pytest

from tests.core.builders import KNOWN, Story, counts, load, pod, policy
from tests.core.faulty_fleet import FaultyFleet, condition, reasons
from tests.core.plain_fleet import Model
from warmline.api.reasons import Reason
from warmline.core.observation import Pod, PodStart, SignalProblem

SHORTAGE = "ReplicaShortage"


def short_fleet(**limits):
    """Two replicas, about to get a load that needs twenty."""
    fleet = FaultyFleet(Model(), 2, policy(profile=KNOWN))
    vars(fleet).update(limits)
    fleet.run(300, 20)
    return fleet


def pending(name, created_s=0.0):
    return Pod(str(name), f"pod-{name}", "first", PodStart(created_s))


def test_two_gpus_under_a_load_for_twenty_are_named_at_once_and_keep_few_pods_pending():
    fleet = short_fleet(gpus=2)
    decisions = fleet.run(1200, 270)
    assert decisions[2].desired_replicas >= 20
    assert "Add GPU nodes" in condition(decisions[5], SHORTAGE).message
    assert reasons(decisions, SHORTAGE) == ["PodsPlaced", "PodsUnschedulable"]
    assert {(d.desired_replicas, d.reason) for d in decisions[42:]} == {(4, Reason.REPLICA_SHORTAGE)}
    assert fleet.pending() == 2
    assert decisions[-1].cold_start.duration_s == 120


def test_the_order_grows_again_as_pods_are_placed():
    fleet = short_fleet(gpus=2)
    fleet.run(900, 270)
    fleet.gpus = 4
    assert max(counts(fleet.run(120, 270))) == 8
    fleet.gpus = 100
    decisions = fleet.run(90, 270)
    assert decisions[-1].desired_replicas >= 20
    assert reasons(decisions, SHORTAGE) == ["PodsUnschedulable", "PodsPlaced"]


def test_pending_pods_are_withdrawn_when_the_load_falls():
    fleet = short_fleet(gpus=2)
    fleet.model.max_queue = 600
    fleet.run(900, 270)
    decisions = fleet.run(1800, 5)
    assert (fleet.pending(), decisions[-1].desired_replicas) == (0, 1)
    assert reasons(decisions, SHORTAGE) == ["PodsUnschedulable", "PodsPlaced"]


def test_an_order_that_waits_for_new_nodes_is_made_in_full_and_the_next_such_wait_is_no_shortage():
    fleet = FaultyFleet(Model(), 2, policy(profile=KNOWN))
    fleet.node_wait_s = 420
    ordered = counts(fleet.run(540, 120))
    assert ordered[1] >= 9
    assert ordered == sorted(ordered)
    fleet.run(1500, 120)
    decisions = fleet.run(600, 400)
    assert decisions[-1].ready_replicas > 25
    assert reasons(decisions, SHORTAGE) == ["PodsPlaced"]


def test_a_slow_start_is_no_shortage():
    decisions = FaultyFleet(Model(), 2, policy(profile=KNOWN), cold_start_s=1500).run(1400, 60)
    assert reasons(decisions, SHORTAGE) == ["PodsPlaced"]


def test_pods_that_are_created_one_after_the_other_are_no_shortage():
    story = Story(6)
    decisions = [story.see([*story.pods(80, count=2), pod("next", ready=False)]) for _ in range(60)]
    assert reasons(decisions, SHORTAGE) == ["PodsPlaced"]


def test_a_quota_that_refuses_the_pods_is_named_and_does_not_run_to_the_maximum():
    fleet = short_fleet(quota=2)
    decisions = fleet.run(1200, 270)
    assert fleet.pending() == 0
    assert reasons(decisions, SHORTAGE) == ["PodsPlaced", "PodsNotCreated"]
    assert "ResourceQuota" in condition(decisions[6], SHORTAGE).message
    assert max(counts(decisions)) <= 30
    assert set(counts(fleet.run(600, 900))) == {decisions[-1].desired_replicas}
    fleet.quota = 100
    assert fleet.run(90, 900)[-1].desired_replicas >= 60


@pytest.mark.parametrize("are_created", [True, False])
def test_a_rollout_whose_new_pods_never_come_loses_no_serving_pod_to_the_shortage(are_created):
    story = Story(20, maxReplicas=20)
    for _ in range(100):
        new = [replace(pending(f"new-{number}"), template="second") for number in range(15 * are_created)]
        decision = story.see([*story.pods(150, count=10), *new])
    assert (story.replicas, decision.shortage.placed) == (20, 10)


@pytest.mark.parametrize(("placed", "left"), [(range(5, 10), 10), (range(5), 7)])
def test_a_cut_takes_no_ordinal_that_is_placed(placed, left):
    story = Story(10, maxReplicas=10, scaleTargetRef={"kind": "StatefulSet", "name": "detector"})
    for _ in range(100):
        sample = load(19, story.now_s + 15, pending=200, pending_growth=100)
        story.see([pod(n, sample) if n in placed else pending(n) for n in range(story.replicas)])
    assert story.replicas == left


def test_one_pod_that_stays_pending_does_not_slow_a_later_order():
    story = Story(9, minWarmReplicas=9)
    for requests_per_s in [100] * 100 + [400] * 3:
        ordered = [pending(number, story.now_s) for number in range(9, story.replicas)]
        story.see([*story.pods(requests_per_s, count=8), pending("stuck"), *ordered])
    assert story.replicas >= 26


def test_a_limit_ends_once_later_pods_find_nodes_past_one_that_is_stuck():
    story = Story(12, maxReplicas=12)
    for _ in range(60):
        story.see([*story.pods(170, count=4), *map(pending, range(4, story.replicas))])
    assert story.replicas == 6
    later = pod("later", created_s=story.now_s, ready=False)
    for _ in range(2):
        story.see([*story.pods(170, count=4), pending(4), later])
    assert story.replicas == 12


def test_a_pod_pending_for_ever_goes_when_load_falls_and_its_wait_is_no_cold_start():
    fleet = FaultyFleet(Model(), 3, policy(profile=KNOWN))
    fleet.gpus = 3
    assert fleet.run(600, 50)[-1].desired_replicas == 4
    decisions = fleet.run(1200, 5)
    assert (decisions[-1].desired_replicas, fleet.pending()) == (1, 0)
    assert {decision.cold_start.duration_s for decision in decisions} == {120}


def test_pods_without_a_node_go_in_one_step_that_takes_no_ready_pod():
    for waiting in (1, 20):
        story = Story(8 + waiting)
        decisions = [story.see([*story.pods(10, count=8), *map(pending, range(8, 8 + waiting))]) for _ in range(11)]
        assert counts(decisions)[-2:] == [8 + waiting, 8]


def test_busy_gpus_keep_the_ready_pods_but_not_the_pending_ones():
    story = Story(6)
    for _ in range(30):
        story.see([*story.pods(1, count=4, activity=0.9), *map(pending, range(4, story.replicas))])
    assert story.replicas == 4


def test_bad_signals_keep_the_count_but_timeouts_on_too_few_pods_are_not_bad_signals():
    overloaded = {"failures": 1800, "mean_queue_s": 29, "mean_latency_s": 30, "pending": 4000}
    for signal_problem, expected in ((None, 4), (SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "away"), 22)):
        story = Story(22)
        for _ in range(60):
            pods = [
                each if not signal_problem else replace(each, load=None)
                for each in story.pods(40, count=2, **overloaded)
            ]
            story.see([*pods, *map(pending, range(2, story.replicas))], signal_problem)
        assert story.replicas == expected
