"""Situations in which a decision is easy to get wrong, each on a simulated Triton fleet."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.contest.servers import LINE, NAMED, Service
from tests.core.builders import Story, pod
from tests.core.faulty_fleet import condition
from tests.sim.watch import steady, traffic, watch
from warmline.api.reasons import Reason
from warmline.core.observation import PodStart
from warmline.sim.inputs import Inputs
from warmline.sim.server import Balancer, Clients, ServerModel, SpeedChange
from warmline.sim.trace import RequestTrace

HOUR_S = 3600


def unbatched(request_s, slo_s, balancer=Balancer(), **fields):
    return Service(ServerModel(0.0, request_s, 1, timeout_s=20 * slo_s, **fields), slo_s, balancer)


@pytest.mark.parametrize("name", ["gaps", "knee", "padded"])
def test_a_batch_time_that_is_no_straight_line_neither_runs_away_nor_loses_the_slo(name):
    most = NAMED[name].server.max_requests_per_s
    ticks = watch(NAMED[name], traffic((0, most), (2 * HOUR_S, 3 * most)), 3)
    assert ticks.attainment >= 0.99 and max(ticks.replicas) <= 7, str(ticks)


def test_pods_that_are_slow_for_ten_minutes_leave_no_mark():
    service = LINE.with_server(new_pod_time_factor=3.0, new_pod_s=600)
    ticks = watch(service, traffic((0, 60), (1200, 60), (1800, 110), (1800 + HOUR_S, 110)), 5)
    assert 8 <= ticks.replicas[-1] <= 10, str(ticks)


@pytest.mark.parametrize("new_pod_s", [180, 420])
def test_pods_that_are_slow_when_new_order_no_more_pods(new_pod_s):
    service = LINE.with_server(new_pod_time_factor=2.0, new_pod_s=new_pod_s)
    ticks = watch(service, traffic((0, 55), (1200, 55), (1800, 75), (HOUR_S, 75)), 5)
    assert 6 <= max(ticks.replicas) <= 8, str(ticks)


def test_a_replica_whose_start_misses_the_slo_is_kept_through_a_lull():
    wave = [(0, 40), (600, 40), (900, 70), (1500, 70), (1800, 40), (2400, 40)]
    waves = traffic(*[(2401 * turn + at_s, rate) for turn in range(4) for at_s, rate in wave])
    plain, slow = (watch(LINE.with_server(new_pod_time_factor=each, new_pod_s=180), waves, 4) for each in (1.0, 2.5))
    later = len(slow.replicas) // 3
    assert min(plain.replicas[later:]) <= 4 and min(slow.replicas[later:]) >= 6, str(slow)


@pytest.mark.parametrize("summaries", [False, True])
def test_a_slower_rollout_scales_up_within_three_samples_and_says_why(summaries):
    slower = [SpeedChange(1800, 1.5, is_rollout=True)]
    ticks = watch(LINE.with_server(summaries=summaries), steady(55, HOUR_S + 1800), 5, changes=slower)
    first = next(tick for tick in ticks.changes.between(1800))
    assert first.replicas > first.decision.current_replicas and first.time_s <= 1800 + 120 + 4 * 15, str(ticks)
    assert condition(first.decision, "SLOAttainable").reason == "ModelSlowed"
    assert first.decision.slowed_by == pytest.approx(1.5, rel=0.15)
    assert ticks.between(3000).attainment >= 0.99 and ticks.replicas[-1] <= 16, str(ticks)


@pytest.mark.parametrize("factor", [2, 10])
@pytest.mark.parametrize("timing", [{"cold_start_s": 20}, {"scrape_s": 60}])
def test_a_fleet_is_not_shrunk_on_the_capacity_of_the_model_before(factor, timing):
    service, slower = replace(LINE, slo_s=16), [SpeedChange(1800, factor, is_rollout=True)]
    # A schedule has kept the fleet large until the rollout begins.
    until_rollout = [{"cron": "0 0 * * *", "timeZone": "UTC", "duration": "31m", "minWarmReplicas": 3 * factor}]
    ticks = watch(service, steady(40, HOUR_S + 1800), 3 * factor, changes=slower, schedules=until_rollout, **timing)
    assert min(ticks.between(1800).replicas) > 2 * factor and ticks.between(1800).attainment >= 0.99, str(ticks)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", ["gaps", "knee"])
def test_a_first_noisy_sample_adds_no_replica(name, seed):
    service = NAMED[name]
    ticks = watch(service, steady(4 * service.server.max_requests_per_s, 120), 9, tick_s=2, scrape_s=2, seed=seed)
    assert max(ticks.replicas) == 9, str(ticks)
    assert ticks[5].decision.capacity is not None


def test_one_quick_start_on_a_new_node_does_not_hide_twenty_slow_ones():
    story = Story(21)
    slow = [pod(number, created_s=-5000.0 + number, start_s=600) for number in range(20)]
    story.see([replace(each, start=PodStart(each.start.created_s)) for each in slow])
    story.see(slow)
    quick = replace(pod(20), start=PodStart(story.now_s, story.now_s + 21, story.now_s + 22, story.now_s + 62))
    story.now_s += 60
    assert story.see([*slow, quick]).cold_start.duration_s == 600


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_models_step_of_load_is_met_without_running_away(seed):
    ticks = watch(unbatched(4, 20), traffic((0, 0.15), (1800, 0.15), (1800, 0.5), (5400, 0.5)), 2, seed=seed)
    after = ticks.between(1800)
    assert max(after.replicas) <= 7 and 4 <= after.replicas[-1] <= 5, str(ticks)
    assert after.changes[0].time_s <= 1800 + 120 and len(after.changes) <= 7, str(ticks)


@pytest.mark.parametrize("seed", range(2))
def test_one_request_a_minute_takes_one_replica_and_few_changes(seed):
    ticks = watch(unbatched(10, 30), steady(1 / 60, 24 * HOUR_S), 1, tick_s=30, scrape_s=30, seed=seed)
    assert sum(ticks.replicas) * 30 / HOUR_S < 27 and len(ticks.changes) <= 8, str(ticks)


def test_a_least_requests_balancer_is_measured_and_not_modelled():
    ticks = watch(unbatched(12, 60, Balancer("least-requests")), steady(0.5, 4 * HOUR_S), 10)
    assert max(ticks.between(2 * HOUR_S).replicas) <= 8 and ticks.attainment >= 0.99, str(ticks)


@pytest.mark.parametrize("requests_per_s", [92, 95, 98, 101])
def test_no_change_is_reversed_within_a_cold_start(requests_per_s):
    ticks = watch(LINE, steady(requests_per_s, 900), 8, cold_start_s=49, tick_s=2, scrape_s=2)
    for one, other in pairwise(ticks.changes):
        is_reversed = (one.replicas > one.decision.current_replicas) != (other.replicas > one.replicas)
        assert not is_reversed or other.time_s - one.time_s > 49, str(ticks)


@pytest.mark.parametrize("balancing", ["random", "round-robin", "least-requests"])
def test_sixteen_clients_that_wait_for_their_answers_get_no_more_than_sixteen_replicas(balancing):
    service = unbatched(0.2, 1, Balancer(balancing))
    ticks = watch(service, steady(0, HOUR_S), 2, clients=Clients(closed_loop=16))
    assert max(ticks.replicas) <= 16 and ticks.between(1800).attainment >= 0.97, str(ticks)
    assert all(tick.decision.queue_cap is None for tick in ticks)


def test_a_queue_that_a_gateway_hides_still_raises_the_count():
    service = unbatched(0.2, 1, Balancer("least-requests", max_in_flight=1))
    ticks = watch(service, traffic((0, 5), (900, 5), (900, 30), (HOUR_S, 30)), 2)
    assert min(ticks.between(900).replicas) >= 2 and 7 <= ticks.replicas[-1] <= 10, str(ticks)
    assert ticks.between(2400).attainment >= 0.99


def test_requests_that_fail_at_once_are_no_demand():
    ticks = watch(LINE, steady(40, HOUR_S), 3, clients=Clients(invalid_per_request=2.5))
    assert max(ticks.replicas) <= 4 and ticks[-1].decision.need.required == 3, str(ticks)
    assert ticks[-1].decision.need.demand.items_per_s == pytest.approx(40, rel=0.1)


def test_a_collapse_of_compute_time_is_a_signal_problem():
    ticks = watch(LINE, steady(130, HOUR_S), 10, changes=[SpeedChange(1200, 0.005)])
    before = ticks.between(0, 1200).replicas[-1]
    assert min(ticks.between(1200).replicas) >= before, str(ticks)
    assert ticks[-1].decision.reason is Reason.COMPUTE_COLLAPSED
    assert ticks[-1].decision.attainment.least_share < 0.5


def bursts_on_a_trickle(duration_s):
    trickle = np.random.default_rng(0).uniform(0, duration_s, 10 * duration_s)
    return RequestTrace(np.sort(np.concatenate((trickle, np.repeat(np.arange(0.0, duration_s, 5), 30)))))


@pytest.mark.parametrize(
    ("service", "trace"),
    [
        (unbatched(0.09, 1.6, inputs=Inputs(long_share=0.1, long_factor=13.3)), lambda: steady(10, 2 * HOUR_S)),
        (unbatched(0.1, 0.5), lambda: bursts_on_a_trickle(2 * HOUR_S)),
    ],
    ids=["two sizes", "bursts"],
)
def test_a_tail_that_means_hide_is_held_and_not_flattered(service, trace):
    ticks = watch(service, trace(), 4)
    assert ticks.between(HOUR_S / 2).attainment >= 0.99, str(ticks)
    reported = ticks[-1].decision.attainment
    assert reported.is_estimate and reported.least_share <= ticks.attainment
    assert reported.share <= ticks.attainment + 0.003


def test_summaries_that_end_at_the_p90_give_a_range():
    quantiles = ((0.5, 1.0), (0.9, 1.59))
    reported = Story(4, mode="Shadow").run(10, 40, latency_quantiles=quantiles)[-1].attainment
    assert reported.is_estimate and (reported.least_share, reported.most_share) == pytest.approx((0.9, 1.0))
    assert reported.share < 0.95


def test_a_changed_minimum_is_not_given_as_the_reason():
    story = Story(5, minWarmReplicas=5)
    assert story.run(20, 20)[-1].reason is Reason.WARM_MINIMUM
    story.spec = story.spec.model_copy(update={"min_warm_replicas": 1})
    decision = story.run(1, 66)[-1]
    assert decision.reason is not Reason.WARM_MINIMUM and "minWarmReplicas" not in decision.explain()


def test_a_queue_that_a_gateway_hides_is_not_reported_as_the_slo_met():
    service = unbatched(0.2, 1, Balancer("least-requests", max_in_flight=1))
    ticks = watch(service, steady(30, 900), 4, maxReplicas=4)
    reported = ticks[-1].decision.attainment
    assert reported.is_estimate and reported.least_share < 0.1 and ticks.attainment < 0.1


def test_what_a_capped_queue_refuses_counts_against_the_slo():
    ticks = watch(unbatched(0.1, 2, max_queue_size=4), steady(60, 900), 4, maxReplicas=4)
    reported = ticks[-1].decision.attainment
    assert reported.is_estimate and reported.share == pytest.approx(ticks.attainment, abs=0.1)


@pytest.mark.parametrize(("name", "factor"), [("round-robin", 1.5), ("knee", 2.0), ("gaps", 2.0)])
def test_a_slow_spell_leaves_no_mark_on_the_speed(name, factor):
    service, spell = NAMED[name], [SpeedChange(1800, factor), SpeedChange(2400, 1.0)]
    ticks = watch(service, steady(4 * service.server.max_requests_per_s, 2 * HOUR_S), 8, changes=spell)
    assert ticks[-1].decision.capacity.slowness == pytest.approx(1.0, rel=0.1), str(ticks)
    before = ticks.between(0, 1800).replicas[-1]
    assert ticks.replicas[-1] <= before + 2 and max(ticks.replicas) <= 8 * before, str(ticks)


def test_a_rollout_at_the_same_speed_keeps_none_of_the_old_templates_loads():
    same = [SpeedChange(2400, 1.0, is_rollout=True)]
    ticks = watch(
        LINE, traffic((0, 60), (1200, 60), (1200, 20), (HOUR_S + 1200, 20)), 5, changes=same, minWarmReplicas=5
    )
    heaviest = [
        max(level.items_per_s for level in ticks.between(0, s)[-1].decision.capacity.levels) for s in (2400, 4800)
    ]
    assert heaviest[0] > 10 and heaviest[1] < 5


@pytest.mark.parametrize("seed", range(3))
def test_a_pause_in_the_first_samples_adds_no_replica(seed):
    service = Service(ServerModel(0.01, 0.16, 8, instances=2, summaries=True), 0.6)
    pause = [SpeedChange(1, 3.0), SpeedChange(1.5, 1.0)]
    ticks = watch(service, steady(132, 300), 9, cold_start_s=10, tick_s=2, scrape_s=2, changes=pause, seed=seed)
    assert max(ticks.replicas) == 9 and ticks.replicas[-1] <= 5, str(ticks)


def test_a_declared_batch_limit_far_above_the_batches_is_no_reason_for_more_replicas():
    service, profile = Service(ServerModel(0.003125, 0.05, 64), 0.2), {"maxBatchSize": 64, "instances": 1}
    ticks = watch(service, steady(300, 1800), 3, profile=profile)
    assert max(ticks.replicas) <= 4 and ticks.replicas[-1] == 3 and ticks.attainment >= 0.99, str(ticks)


def test_the_samples_at_the_edges_of_a_spike_do_not_lower_the_capacity():
    service = Service(ServerModel(0.003125, 0.05, 64), 0.2)
    spike = (1200, 190), (1200, 640), (1260, 640), (1260, 190)
    ticks = watch(service, traffic((0, 190), *spike, (4800, 900), (6000, 900)), 4, minWarmReplicas=4)
    # A replica holds the SLO up to 131 requests a second.
    assert ticks[-1].decision.capacity.likely_items_per_s > 110 and ticks.between(1500).attainment >= 0.99, str(ticks)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("summaries", [False, True])
def test_two_lightly_loaded_pods_become_one(summaries, seed):
    service = Service(ServerModel(0.01, 0.16, 8, summaries=summaries), 0.6)
    ticks = watch(service, steady(4, 150), 2, cold_start_s=6, tick_s=2, scrape_s=2, seed=seed)
    assert (max(ticks.replicas), ticks.replicas[-1]) == (2, 1), ticks[-1].decision.explain()


@pytest.mark.parametrize("seed", range(30))
def test_a_new_policys_ramp_from_a_light_load_does_not_multiply_caution_by_headroom(seed):
    service, start_s = Service(ServerModel(0.01, 0.162, 8, summaries=True, service_spread=0.01), 0.6), 6 + seed % 6
    ramp = traffic((0, 10), *((start_s + n, 10 + 2.5 * n) for n in range(31)), (80, 85))
    ticks = watch(service, ramp, 2, cold_start_s=4, tick_s=2, scrape_s=2, seed=seed, minWarmReplicas=2)
    # Four replicas hold the peak.
    assert max(ticks.replicas) <= 10, str(ticks)
