import pytest

from tests.core.builders import Story, counts, load, pod
from tests.core.faulty_fleet import FaultyFleet, reasons
from tests.core.plain_fleet import Model, PlainFleet


def served_per_s(fleet, last_s):
    return sum(requests for at_s, requests, _ in fleet.tallies if at_s > fleet.now_s - last_s) / last_s


@pytest.mark.parametrize("max_queue", [4, 8, 16, 200])
@pytest.mark.parametrize("replicas", [1, 3])
def test_a_capped_queue_still_scales_up_and_is_named(max_queue, replicas):
    fleet = PlainFleet(Model(max_queue=max_queue), replicas)
    decisions = fleet.run(3000, 100)
    assert served_per_s(fleet, 900) >= 90
    assert max(counts(decisions)) <= 3 * 100 / min(15, max_queue / (0.4 + 0.025 * max_queue))
    assert reasons(decisions, "SignalsComplete") == ["NoBlindSpots", "QueueCapped"]
    assert decisions[-1].queue_cap == max_queue


def test_a_small_cap_bounds_the_capacity_so_the_fleet_does_not_shrink_back_into_refusals():
    fleet = PlainFleet(Model(max_queue=4), 3)
    fleet.run(1800, 60)
    settled = counts(fleet.run(3600, 60))
    assert max(settled) - min(settled) <= 2
    assert served_per_s(fleet, 3600) >= 0.9 * 60
    assert fleet.run(2400, 3)[-1].desired_replicas == 1


def test_a_server_that_rests_on_its_full_queue_still_scales_up():
    story = Story(1, latency="600ms", profile=None)
    resting = {"batches": 37, "mean_compute_s": 0.2, "mean_queue_s": 0.33, "mean_latency_s": 0.53, "pending": 4}
    decisions = [story.see(story.pods(10, count=1, **resting)) for _ in range(20)]
    assert (decisions[-1].queue_cap, decisions[-1].desired_replicas > 1) == (4, True)


def test_refusals_about_double_the_fleet_once_while_its_pods_start():
    decisions = PlainFleet(Model(max_queue=8), 4, cold_start_s=600).run(600, 400)
    assert 8 <= max(counts(decisions)) <= 9
    assert "does not reach the pods" in decisions[-1].explain()


@pytest.mark.parametrize(
    ("model", "requests_per_s"), [(Model(), 60), (Model(burst=8), 30), (Model(0.1, 0.1, 1), 12), (Model(), 8)]
)
def test_a_queue_without_a_cap_is_not_taken_for_one(model, requests_per_s):
    assert {decision.queue_cap for decision in PlainFleet(model, 2).run(3600, requests_per_s)} == {None}


def test_evenly_spaced_arrivals_that_reach_one_highest_count_are_no_cap():
    story = Story(4)
    for tick in range(40):
        decision = story.see([pod(n, load(12, story.now_s + 15, pending=(7, 0, 3)[(tick + n) % 3])) for n in range(4)])
        assert decision.queue_cap is None


def test_without_the_pending_gauge_it_works_from_queue_time_and_says_so():
    fleet = FaultyFleet(Model(), 2)
    fleet.has_gauge = False
    fleet.run(600, 20)
    decisions = fleet.run(105, 100)
    assert decisions[-1].need.demand.items_per_s == pytest.approx(100, rel=0.15)
    assert 7 <= decisions[-1].desired_replicas <= 10
    assert reasons(fleet.decisions, "SignalsComplete") == ["NoPendingGauge"]


def test_a_cap_is_found_on_pods_that_refuse_only_a_quarter():
    # As measured on a real Triton with a cap of four.
    story = Story(3, latency="2s", profile=None, mode="Shadow")
    resting = {"batches": 58, "mean_compute_s": 0.193, "mean_queue_s": 0.168, "mean_latency_s": 0.361}
    for tick in range(20):
        rates = [10.3 + 0.8 * ((tick + n) % 3 - 1) for n in range(3)]
        loads = [
            load(rate, story.now_s + 15, pending=(4, 0, 1)[(tick + n) % 3], **resting) for n, rate in enumerate(rates)
        ]
        decision = story.see([pod(n, each) for n, each in enumerate(loads)])
    assert decision.queue_cap == 4 and decision.desired_replicas >= 5


def test_a_short_queue_that_turns_over_in_few_batches_is_found_capped():
    story = Story(1, latency="20s", profile=None)
    resting = {"batches": 5, "mean_compute_s": 1.5, "mean_queue_s": 2.4, "mean_latency_s": 3.9, "pending": 4}
    decisions = [story.see(story.pods(20 / 15, count=1, **resting)) for _ in range(20)]
    assert (decisions[-1].queue_cap, decisions[-1].desired_replicas > 1) == (4, True)
