import pytest

from tests.core.builders import Story, counts, load, pod, policy
from tests.core.faulty_fleet import FaultyFleet, condition, reasons
from tests.core.plain_fleet import Model, PlainFleet, Server
from warmline.api.reasons import Reason

EVEN = "PodsServeEvenly"
STUCK = {"requests": 0, "items": 0, "batches": 0, "pending": 50}
FAULTY = [(Model(beta_s=1e6), "PodWedged"), (Model(0.1, 1.6), "PodSlow"), (Model(0.05, 0.8), "PodSlow")]


def fleet_with_a_faulty_pod(model):
    fleet = FaultyFleet(Model(), 4)
    assert fleet.run(1200, 48)[-1].desired_replicas == 4
    fleet.replicas[0].server = Server(model)
    return fleet


@pytest.mark.parametrize(("model", "reason"), FAULTY)
def test_one_faulty_pod_of_four_is_reported_and_made_up_for_and_leaves_the_capacity_alone(model, reason):
    fleet = fleet_with_a_faulty_pod(model)
    decisions = fleet.run(1800, 48)
    assert reasons(decisions, EVEN) == ["NoOutliers", reason]
    assert "pod-0" in condition(decisions[5], EVEN).message
    assert max(counts(decisions)) == decisions[-1].desired_replicas == 5
    assert decisions[-1].capacity.likely_items_per_s == pytest.approx(15.5, rel=0.05)


@pytest.mark.parametrize("model", [model for model, _ in FAULTY[:2]])
def test_a_faulty_pod_does_not_block_a_scale_down_and_goes_first(model):
    fleet = fleet_with_a_faulty_pod(model)
    fleet.run(600, 48)
    first = next(d for d in fleet.run(600, 20) if d.desired_replicas < d.current_replicas)
    assert first.removal_order[0] == "pod-0"
    assert condition(fleet.decisions[-1], EVEN).status == "True"


def test_a_pod_that_recovers_is_cleared():
    fleet = fleet_with_a_faulty_pod(Model(0.05, 0.8))
    fleet.run(300, 48)
    fleet.replicas[0].server.model = Model()
    assert reasons(fleet.run(300, 48), EVEN) == ["PodSlow", "NoOutliers"]


def test_a_fault_that_wedges_each_new_pod_does_not_run_to_the_maximum():
    story = Story(4)
    for _ in range(80):
        stuck = [pod(n, load(0, story.now_s + 15, **STUCK)) for n in range(2, story.replicas)]
        story.see([*story.pods(34, count=2), *stuck])
    assert story.replicas == 6


def test_clients_stuck_to_one_pod_are_reported_and_get_no_more_idle_pods():
    fleet = FaultyFleet(Model(), 1)
    fleet.new_pods_weight = 0.0
    before = fleet.run(900, 12)[-1].capacity
    ordered = fleet.run(600, 30)[-1].desired_replicas
    decisions = fleet.run(900, lambda time_s: 30 + time_s / 10)
    assert set(counts(decisions)) == {ordered}
    assert decisions[-1].reason is Reason.UNEVEN_LOAD
    assert reasons(fleet.decisions, EVEN) == ["NoOutliers", "UnevenLoad"]
    assert decisions[-1].capacity.likely_items_per_s == pytest.approx(before.likely_items_per_s, rel=0.15)
    for member in fleet.replicas:
        member.weight = 1.0
    assert fleet.run(120, 120)[-1].desired_replicas >= 8


def test_pods_that_clients_pass_over_do_not_spoil_the_learned_capacity():
    def capacity(weights):
        fleet = FaultyFleet(Model(), len(weights), policy(mode="Shadow"))
        for member, weight in zip(fleet.replicas, weights, strict=True):
            member.weight = weight
        learned = fleet.run(1800, 26)[-1].capacity
        return learned.low_items_per_s, learned.likely_items_per_s

    assert capacity([1, 1, 0, 0, 0, 0]) == pytest.approx(capacity([1, 1]), rel=0.05)


def test_one_idle_pod_does_not_keep_a_loaded_fleet_from_growing():
    fleet = FaultyFleet(Model(), 5)
    fleet.replicas[-1].weight = 0.0
    assert condition(fleet.run(120, 55)[-1], EVEN).reason == "UnevenLoad"
    assert fleet.run(60, 150)[-1].desired_replicas >= 10


@pytest.mark.parametrize(("second_created_s", "grows"), [(-900, True), (-500, False)])
def test_idle_pods_of_one_order_do_not_keep_a_loaded_fleet_from_growing_but_those_of_two_do(second_created_s, grows):
    story = Story(12, minWarmReplicas=12)
    for requests_per_s in [130] * 8 + [260] * 2:
        idle = [
            pod(at_s + n, load(0, story.now_s + 15), created_s=at_s) for n, at_s in enumerate((-900, second_created_s))
        ]
        story.see([*story.pods(requests_per_s, count=10), *idle])
    assert (story.replicas > 12) == grows


def test_a_slow_pod_keeps_no_replica_once_the_load_has_gone():
    fleet = fleet_with_a_faulty_pod(Model(0.05, 0.8))
    assert condition(fleet.run(300, 48)[-1], EVEN).reason == "PodSlow"
    assert fleet.run(3600, 0)[-1].desired_replicas == 1


@pytest.mark.parametrize(
    ("model", "requests_per_s", "latency", "tick_s"),
    [(Model(), 0.2, "1.6s", 15), (Model(burst=8), 10, "1.6s", 15), (Model(0, 10, 1), 0.3, "40s", 2)],
)
def test_chance_makes_no_outlier(model, requests_per_s, latency, tick_s):
    fleet = PlainFleet(model, 4, policy(latency, mode="Shadow"), tick_s=tick_s)
    assert reasons(fleet.run(400 * tick_s, requests_per_s), EVEN) == ["NoOutliers"]


def test_a_scale_down_lists_the_ready_pods_least_useful_first():
    story = Story(8)
    decisions = []
    while story.replicas == 8:
        end_s = story.now_s + 15
        loads = {
            "busiest": load(5, end_s, pending=4),
            "busy": load(5, end_s, pending=2),
            "idle": load(0.1, end_s, pending=9),
            "slow": load(5, end_s, mean_compute_s=1.2, pending=9),
            "calm": load(5, end_s),
            "stuck": load(5, end_s, **STUCK),
            "calmest": load(4, end_s),
        }
        decisions.append(story.see([*(pod(*each) for each in loads.items()), pod("starting", ready=False)]))
    assert decisions[-1].removal_order == ("stuck", "slow", "idle", "calmest", "calm", "busy", "busiest")
    assert {decision.removal_order for decision in decisions[:-1]} == {()}
