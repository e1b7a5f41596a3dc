import pytest

from tests.core.builders import Story
from warmline.api.reasons import Reason
from warmline.budget.terms import holding_of
from warmline.core.grant import Cut, Grant
from warmline.core.observation import SignalProblem, WakeFault, WakeReading


def under(grant, replicas, **fields):
    story = Story(replicas, **fields)
    story.told["grant"] = grant
    return story


def test_a_claim_tells_the_warm_minimum_from_demand_and_headroom():
    claim = under(Grant("shared", 100), 9, minWarmReplicas=2, spike={"percent": 100}).run(5, 60)[-1].claim
    assert (claim.warm_replicas, claim.demand_replicas) == (2, 4)
    assert claim.wanted_replicas >= 8


def test_a_cut_overrides_the_tenants_pace_and_warm_minimum():
    story = under(Grant("shared", 2, Cut.WARM_MINIMUM), 8, minWarmReplicas=8, scaleDown={"delay": "24h", "maxStep": 1})
    [decision] = story.run(1, 60)
    assert (decision.desired_replicas, decision.reason) == (2, Reason.GPU_BUDGET)
    assert "The GPUBudget 'shared' gives 2 of the 8 replicas wanted" in decision.explain()
    assert len(decision.removal_order) == 8


def test_the_last_replica_stays_unless_a_request_can_wake_the_target():
    assert under(Grant("shared", 0), 3).run(1, 5)[0].desired_replicas == 1
    wakes = {"minWarmReplicas": 0, "wake": {"source": "gateway", "service": "detector"}}
    for fault, left in ((None, 0), (WakeFault("SourceUnreadable", ""), 1)):
        story = under(Grant("shared", 0), 3, **wakes)
        story.told["wake"] = WakeReading(last_request_s=0.0, fault=fault)
        assert story.run(1, 5)[0].desired_replicas == left


def test_a_member_with_bad_signals_claims_no_lower_demand():
    story = under(Grant("shared", 6), 6)
    decision = story.see(story.pods(1), SignalProblem(Reason.PARTIAL_METRICS, ""))
    assert (decision.claim.demand_replicas, decision.desired_replicas) == (None, 6)


@pytest.mark.parametrize(("mode", "other_writer"), [("Paused", None), ("Shadow", None), ("Active", "an HPA")])
def test_a_count_that_is_not_warmlines_is_claimed_as_it_stands(mode, other_writer):
    story = under(Grant("shared", 1), 4, mode=mode)
    story.told["other_writer"] = other_writer
    decision = story.run(3, 100)[-1]
    assert (decision.claim.is_frozen, decision.claim.wanted_replicas) == (True, 4)
    assert decision.reason is not Reason.GPU_BUDGET


@pytest.mark.parametrize("was_limited", [False, True])
def test_misses_under_a_cut_are_not_charged_to_the_planner(was_limited):
    story = under(Grant("shared", 2, Cut.DEMAND, was_limited), 2, coldStart={"fixed": "30s"})
    story.run(12, 38, mean_latency_s=5.0, mean_queue_s=4.2)
    assert (story.state.planner.really_missed == 0) == was_limited


def test_orders_and_leaving_pods_are_both_charged_and_an_unknown_size_is_one_gpu():
    assert holding_of(replicas=3, unplaced=2, gpus_per_replica=4, held_gpus=8).gpus == 16
    assert holding_of(replicas=3, unplaced=0, gpus_per_replica=None, held_gpus=0).gpus == 3
