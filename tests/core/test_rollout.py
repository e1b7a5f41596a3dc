from dataclasses import replace

import pytest

from tests.core.builders import Story, counts, pod
from tests.core.faulty_fleet import FaultyFleet, reasons
from tests.core.plain_fleet import Model


@pytest.mark.parametrize(("max_surge", "max_unavailable"), [(1, 0), (2, 1), (0, 1), (6, 0)])
def test_a_rollout_neither_scales_down_nor_orders_twice(max_surge, max_unavailable):
    fleet = FaultyFleet(Model(), 6)
    before = fleet.run(1800, 70)[-1].desired_replicas
    fleet.roll_out("second", max_surge, max_unavailable)
    decisions = fleet.run(1200, 70)
    assert {member.template for member in fleet.replicas} == {"second"}
    assert before <= min(counts(decisions)) <= max(counts(decisions)) <= before + 1
    assert reasons(decisions, "ReplicaShortage") == ["PodsPlaced"]
    assert reasons(decisions, "PodsServeEvenly") == ["NoOutliers"]


def test_a_scale_down_waits_for_the_rollout_and_a_lead_time_more():
    fleet = FaultyFleet(Model(), 6)
    before = fleet.run(900, 70)[-1].desired_replicas
    fleet.roll_out("second", 1, 0)
    while len({member.template for member in fleet.replicas}) > 1 or len(fleet.decisions) == 60:
        decision = fleet.run(15, 10)[0]
        assert decision.desired_replicas == before
    assert "rollout" in decision.note
    assert set(counts(fleet.run(120, 10))) == {before}
    assert fleet.run(600, 10)[-1].desired_replicas < before


def test_a_surge_pod_without_a_node_is_no_shortage_and_does_not_block_a_scale_down():
    fleet = FaultyFleet(Model(), 4)
    fleet.gpus = 4
    fleet.run(600, 48)
    fleet.roll_out("second", 1, 0)
    decisions = fleet.run(1500, 48)
    assert (fleet.pending(), set(counts(decisions))) == (1, {4})
    assert reasons(decisions, "ReplicaShortage") == ["PodsPlaced"]
    assert fleet.run(300, 5)[-1].desired_replicas < 4


def test_a_canary_that_lasts_does_not_block_a_scale_down():
    story = Story(8)
    for _ in range(60):
        first, *rest = story.pods(10)
        story.see([replace(pod(0, first.load, created_s=-120), template="canary"), *rest])
    assert story.replicas == 1
