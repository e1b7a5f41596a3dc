from dataclasses import replace

import pytest

from tests.controller.test_saved_state import restart, save
from tests.core.builders import counts
from tests.core.tokens.story import FIRST_TOKEN_BOUNDS_S, Model, TokenStory, histogram, objective
from warmline.api.reasons import Reason
from warmline.core.decide import State
from warmline.core.observation import Observation
from warmline.core.past import learn_from, with_learner

# All that TensorRT-LLM gives at the least.
BARE = dict.fromkeys(
    ("prompt_tokens", "output_tokens", "mean_token_gap_s", "mean_prefill_s", "first_token", "per_output_token"), None
) | {"end_to_end": None}


def test_prefill_and_decode_capacity_are_learned_apart():
    for model in (Model(), Model(step_s=0.012, prompt_token_s=4e-5, output_token_s=7e-4)):
        speed = TokenStory(12, model).settle(30).tokens.speed
        assert speed.prefill_tokens_per_s == pytest.approx(1 / model.prompt_token_s, rel=0.15)
        assert speed.decode_tokens_per_s == pytest.approx(1 / model.output_token_s, rel=0.1)
        assert speed.least_token_gap_s == pytest.approx(model.step_s, rel=0.1)


def test_an_oversized_fleet_comes_down_to_about_the_fewest_that_hold_the_slo():
    # By the story's formulas the p99 is 2.5 s at a work share of 0.79, which is 4.4 requests a second.
    story = TokenStory(30)
    decisions = story.run(240, 40)
    assert 10 <= decisions[-1].desired_replicas <= 11
    assert min(counts(decisions)) >= 10
    assert objective(decisions[-1], "timeToFirstToken").share > 0.99


@pytest.mark.parametrize("longer", [{"prompt": 2000}, {"output": 500}])
def test_the_same_rate_of_longer_requests_needs_more_replicas(longer):
    story = TokenStory(12)
    before = story.settle(40).desired_replicas
    assert story.run(8, 40, **longer)[-1].desired_replicas >= 1.4 * before
    assert story.settle(40, **longer).desired_replicas >= 1.4 * before


@pytest.mark.parametrize(
    ("slo", "model", "binding"),
    [
        ({"timeToFirstToken": "1s", "timePerOutputToken": "200ms", "latency": "2m"}, Model(), "timeToFirstToken"),
        ({"timeToFirstToken": "5s", "timePerOutputToken": "75ms", "latency": "2m"}, Model(), "timePerOutputToken"),
        ({"timeToFirstToken": "5s", "timePerOutputToken": "200ms", "latency": "30s"}, Model(), "latency"),
        ({"timeToFirstToken": "5s"}, Model(cache_tokens=60_000), "kvCache"),
    ],
)
def test_the_tightest_limit_binds_and_is_named(slo, model, binding):
    decision = TokenStory(20, model, **slo).settle(30)
    assert decision.tokens.binding == binding
    assert [each.name for each in decision.tokens.objectives] == list(slo)
    assert all(each.share > 0.99 for each in decision.tokens.objectives)
    assert "tokens/s" in decision.explain() and "(set by" in decision.explain()


def test_waiting_requests_raise_the_count_at_once_before_anything_is_learned():
    story = TokenStory(4)
    decision = story.see(story.pods(32))
    assert (decision.reason, decision.desired_replicas) == (Reason.QUEUE_PRESSURE, 8)


@pytest.mark.parametrize("sign", [{"kv_cache_share": 0.99, "pending": 2}, {"preemptions": 9}])
def test_a_full_cache_and_preemptions_raise_the_count_at_once(sign):
    story = TokenStory(10)
    before = story.settle(40).desired_replicas
    decision = story.see(story.pods(40, **sign))
    assert decision.reason is Reason.QUEUE_PRESSURE and decision.desired_replicas > before
    assert "the KV cache is full" in decision.explain()


def test_one_pod_that_is_out_of_cache_orders_nothing():
    story = TokenStory(10)
    before = story.settle(40).desired_replicas
    pods = story.pods(40)
    assert story.see([story.pods(40, preemptions=9)[0], *pods[1:]]).desired_replicas == before


def test_a_limit_on_running_requests_is_learned_from_one_overload():
    story = TokenStory(10)
    story.settle(40)
    for waiting in (30, 60, 90):
        story.see(story.pods(2.5 * story.replicas, pending=waiting, pending_growth=5))
    decision = story.settle(40)
    assert decision.tokens.binding == "throughput"
    assert 40 / decision.desired_replicas < 2.5


def test_a_pause_is_not_taken_for_the_limit_of_a_replica():
    story = TokenStory(10)
    before = story.settle(40).desired_replicas
    for waiting in (60, 120, 180):
        story.see(story.pods(0.2 * story.replicas, pending=waiting, pending_growth=55))
    assert story.settle(40).desired_replicas <= before + 2


def test_an_objective_that_no_count_meets_is_named_and_does_not_take_the_maximum():
    story = TokenStory(10, timeToFirstToken="100ms", timePerOutputToken="200ms")
    decision = story.settle(20)
    assert [each.is_attainable for each in decision.tokens.objectives] == [False, True]
    assert decision.desired_replicas <= 10


def test_generating_explains_the_gpus_activity():
    assert TokenStory(30).run(160, 20, activity=0.95)[-1].desired_replicas <= 7


def test_a_pod_that_starts_nothing_new_while_it_generates_is_not_stalled():
    story = TokenStory(4)
    story.run(4, 8)
    assert story.see(story.pods(8, requests=0, pending=5)).signal_problem is None


def test_a_server_that_counts_no_tokens_is_sized_by_its_requests():
    story = TokenStory(20, latency="60s")

    def run(ticks, requests_per_s):
        for _ in range(ticks):
            pods = story.pods(requests_per_s, **BARE)
            decision = story.see([replace(pod, load=replace(pod.load, items=pod.load.requests)) for pod in pods])
        return decision

    light, heavy = run(200, 15), run(200, 45)
    assert 4 <= light.desired_replicas <= 7 and 11 <= heavy.desired_replicas <= 18
    assert heavy.attainment.is_estimate and heavy.tokens.speed.prefill_tokens_per_s is None
    assert "req/s" in heavy.explain()


def test_a_rollout_starts_from_the_old_speed_and_then_learns_the_new():
    story = TokenStory(10)
    before = story.settle(30)
    story.template, story.model = "second", Model(prompt_token_s=1.5e-4)
    assert story.run(1, 3)[0].tokens.speed.prefill_tokens_per_s == pytest.approx(1e4, rel=0.1)
    after = story.settle(30)
    assert after.tokens.speed.prefill_tokens_per_s == pytest.approx(1 / 1.5e-4, rel=0.1)
    assert after.capacity.source == "Learned" and after.desired_replicas > before.desired_replicas


def test_what_was_learned_survives_a_restart():
    story = TokenStory(10, timeToFirstToken="2s", timePerOutputToken="200ms", latency="2m")
    for rate in (10, 40, 25):
        before = story.settle(rate)
    story.observation = Observation(story.replicas, tuple(story.pods(25)), 15)
    learning, _, restored = restart(story, save(story.spec, story.state))
    assert restored == ("True", "Restored")
    assert learning.state.attainment[0].total.requests > 100_000
    assert learning.state.learner.capacity.likely_items_per_s == pytest.approx(
        before.capacity.likely_items_per_s, rel=0.05
    )


def test_recent_scrapes_from_before_the_policy_give_a_capacity():
    story, seen = TokenStory(6), []
    for _ in range(10):
        pods = tuple(story.pods(20))
        story.now_s += 15
        seen.append((story.now_s, Observation(6, pods, 15)))
    assert with_learner(State(), learn_from(story.spec, seen, lambda: None)).knows_capacity


def test_a_spike_in_a_short_history_is_expected_again_and_then_no_longer():
    story = TokenStory(8)
    story.run(4, 12)
    story.run(4, 4)
    spiked = story.run(6, 24)[-1].need
    assert spiked.headroom.source == "ShortHistory"
    assert spiked.headroom.items_per_s > 0.5 * spiked.demand.items_per_s
    settled = story.settle(24).need
    assert settled.headroom.items_per_s < 0.2 * settled.demand.items_per_s


def test_limits_that_are_all_far_off_leave_throughput_to_bind():
    assert TokenStory(10, timeToFirstToken="20s", latency="1h").settle(20).tokens.binding == "throughput"


def test_pods_that_take_in_almost_nothing_do_not_multiply_the_demand():
    story = TokenStory(5)
    before = story.settle(20).need.demand.items_per_s
    taken_in = {"requests": 1, "prompt_tokens": 1000, "output_tokens": 12_000, "items": 13_000}
    full = story.run(2, 20, count=5, pending=60, pending_growth=59, **taken_in)[-1]
    assert before < full.need.demand.items_per_s < 1.4 * before


def test_tokens_that_flow_are_demand_though_no_request_starts():
    story = TokenStory(5)
    story.settle(20)
    decision = story.run(8, 20, count=5, requests=0, prompt_tokens=0, output_tokens=45_000, items=45_000)[-1]
    assert decision.need.demand.items_per_s == pytest.approx(15_000, rel=0.05)
    assert decision.desired_replicas >= 5


def test_the_waits_that_an_overload_leaves_are_not_put_down_to_the_lighter_load():
    story = TokenStory(10)
    before = story.settle(40).capacity.likely_items_per_s
    late = histogram(200, 200, 20, FIRST_TOKEN_BOUNDS_S)
    for _ in range(10):
        old = story.pods(40, count=40, first_token=late, mean_latency_s=220)[:5]
        decision = story.see([*old, *story.pods(40, count=40)[5:]])
    assert decision.capacity.likely_items_per_s == pytest.approx(before, rel=0.1)


def test_an_answer_that_outlasts_the_target_on_an_idle_replica_needs_no_trial():
    decisions = TokenStory(4, latency="5s").run(80, 10)
    assert not objective(decisions[-1], "latency").is_attainable
    assert max(counts(decisions)) <= 5


def test_a_model_that_gives_embeddings_is_sized_too():
    story = TokenStory(20, latency="2500ms")
    decision = story.settle(40, output=0, mean_token_gap_s=None, per_output_token=None)
    assert decision.tokens.binding is not None and 5 <= decision.desired_replicas <= 9


def test_traffic_that_starts_is_not_a_spike():
    story = TokenStory(8)
    story.run(4, 1)
    assert story.run(14, 24)[-1].need.headroom.items_per_s < 0.5 * 24 * 1200
