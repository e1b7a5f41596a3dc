from dataclasses import replace

import pytest

from tests.core.builders import Story, counts, load, pod
from tests.core.plain_fleet import Model, PlainFleet


def test_demand_is_completions_and_failures_and_growth_of_the_queue():
    decision = Story(2).run(1, 20, failures=30, pending=15, pending_growth=15)[0]
    assert decision.need.demand.items_per_s == pytest.approx(20 + 2 * (30 + 15) / 15)


def test_a_draining_queue_is_not_demand():
    assert Story(1).run(1, 20, pending_growth=-150)[0].need.demand.items_per_s == pytest.approx(10)


def test_more_items_a_request_are_more_demand():
    model = Model()
    fleet = PlainFleet(model, 2)
    before = fleet.run(600, 15)[-1]
    model.items = 8
    after = fleet.run(600, 15)[-1]
    assert after.need.demand.items_per_s == pytest.approx(120, rel=0.15)
    assert after.desired_replicas >= before.desired_replicas + 6
    assert "items/s" in after.explain()


def test_other_models_add_their_share_of_a_replicas_time():
    alone, shared = (Story(4).run(1, 40, other_busy_share=share)[0].need for share in (0.0, 0.25))
    assert shared.demand.items_per_s == alone.demand.items_per_s
    assert shared.demand_replicas == pytest.approx(alone.demand_replicas + 1)


def test_pods_that_are_not_scraped_do_not_halve_the_load():
    story = Story(4)
    pods = story.pods(40)
    assert story.see([*pods[:2], pod(2), pod(3)]).need.demand.items_per_s == pytest.approx(40)


def test_load_that_moves_to_new_pods_is_counted_once():
    story = Story(2)
    story.run(5, 28)
    story.replicas = 4
    joined = [pod(name, load(7, story.now_s + 15), created_s=story.now_s - 115) for name in "ab"]
    # One old pod's sample is from before the others joined, and one from after.
    old = [pod(0, load(14, story.now_s + 5)), pod(1, load(7, story.now_s + 15))]
    assert story.see(old + joined).need.demand.items_per_s == pytest.approx(28)


def test_a_sample_seen_on_several_ticks_counts_once():
    story = Story(1)
    pods = story.pods(10)
    story.see(pods)
    story.see(pods)
    assert story.state.attainment[0].total.requests == 150


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), -1.0])
def test_a_sample_that_cannot_be_true_is_no_sample(bad):
    story = Story(4)
    story.run(3, 50)
    decisions = [
        story.see([replace(each, load=replace(each.load, requests=bad)) for each in story.pods(4)]) for _ in range(30)
    ]
    assert set(counts(decisions)) == {4}
    assert decisions[-1].reason == "NoMetrics"


def test_a_failure_is_a_miss():
    assert Story(1).run(1, 6, failures=10)[0].attainment.share == pytest.approx(0.9, abs=0.001)


def test_a_few_pods_that_join_a_large_fleet_do_not_change_its_demand():
    story = Story(40)
    story.run(5, 420)
    story.replicas = 42
    joined = [pod(name, created_s=story.now_s - 112.5) for name in "ab"]
    # They took their share for half of the sample.
    assert story.see(story.pods(410, count=40) + joined).need.demand.items_per_s == pytest.approx(420, rel=0.002)


def test_a_neighbour_that_is_always_busy_neither_grows_the_fleet_for_ever_nor_shrinks_it():
    assert counts(Story(2).run(60, 20, other_busy_share=1.0))[-1] == 3
    assert counts(Story(6).run(60, 0, other_busy_share=1.0))[-1] == 6


def test_completions_that_freeze_while_the_queue_grows_are_not_idleness():
    story = Story(4)
    story.run(20, 48)
    frozen = {"requests": 0, "items": 0, "batches": 0, "pending_growth": 180}
    decisions = [story.run(1, 48, pending=180 * tick, **frozen)[0] for tick in range(1, 40)]
    assert set(counts(decisions)) == {4}
    assert decisions[-1].need.demand.items_per_s == pytest.approx(48)
    assert decisions[-1].reason == "RequestsStalled"
