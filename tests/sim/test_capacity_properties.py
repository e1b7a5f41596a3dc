"""What must hold of the learned capacity and the count, on any server that the simulator can draw."""

from dataclasses import replace
from functools import cache

import pytest

from benchmarks.contest.servers import draw_service, true_capacity
from tests.sim.watch import steady, traffic, watch
from warmline.sim.server import Clients

pytestmark = pytest.mark.parametrize("seed", range(100, 112))
REPLICAS = 4


@cache
def drawn(seed):
    """A service, with summaries on every second seed; what a replica holds; and the time for 3,000 requests."""
    service = draw_service(seed).with_server(summaries=seed % 2 == 0)
    rate = true_capacity(service, REPLICAS, requests=12_000)
    return service, rate, max(900.0, 3000 / (REPLICAS * rate))


def fixed(service, trace, **options):
    """The fleet keeps its size, whatever is decided."""
    return watch(service, trace, REPLICAS, minWarmReplicas=REPLICAS, maxReplicas=REPLICAS, **options)


def test_capacity_is_not_far_below_a_load_that_was_served_within_the_slo(seed):
    service, rate, span_s = drawn(seed)
    ticks = fixed(service, steady(0.85 * REPLICAS * rate, span_s))
    assert ticks.attainment >= 0.98
    assert ticks[-1].decision.need.replica_items_per_s >= 0.7 * rate


def test_capacity_is_not_above_what_a_backlogged_pod_completes(seed):
    service, rate, span_s = drawn(seed)
    # So loose that only the throughput can limit the capacity.
    service = replace(service, slo_s=3 * service.slo_s).with_server(timeout_s=12 * service.slo_s)
    most = 3 * REPLICAS * max(rate, service.server.max_requests_per_s)
    ticks = fixed(service, traffic((0, rate), (span_s / 2, rate), (span_s / 2, most), (span_s, most)))
    last = ticks.between(0.8 * span_s)
    completed = sum(load.items / load.duration_s for tick in last for load in tick.loads)
    assert ticks[-1].decision.capacity.likely_items_per_s <= 1.05 * completed / (REPLICAS * len(last))


def test_the_count_does_not_fall_while_misses_go_on(seed):
    service, rate, span_s = drawn(seed)
    most = 12 * service.server.max_requests_per_s
    ticks = watch(service, traffic((0, 6 * rate), (span_s, 6 * rate), (span_s, most), (2 * span_s, most)), 8)
    assert any(tick.misses > 0.1 * tick.requests for tick in ticks)
    for tick in ticks.changes:
        before = ticks.between(tick.time_s - 60, tick.time_s + 1)
        has_missed = all(each.misses > 0.1 * each.requests for each in before)
        is_loaded = tick.decision.need.demand.items_per_s > rate * tick.replicas
        assert tick.replicas > tick.decision.current_replicas or not (has_missed and is_loaded), str(ticks)


def test_the_count_does_not_rise_while_the_slo_is_held_with_room_to_spare(seed):
    service, rate, span_s = drawn(seed)
    ticks = watch(service, steady(0.5 * 8 * rate, span_s), 8, minWarmReplicas=8)
    assert max(ticks.replicas) == 8, str(ticks)


def test_an_overload_leaves_the_capacity_where_it_was(seed):
    service, rate, span_s = drawn(seed)
    usual, most, end_s = 0.85 * REPLICAS * rate, 2 * REPLICAS * service.server.max_requests_per_s, span_s + 120
    ticks = fixed(
        service,
        traffic((0, usual), (span_s, usual), (span_s, most), (end_s, most), (end_s, usual), (2 * span_s, usual)),
    )
    before = min(rate, ticks.between(0, span_s)[-1].decision.need.replica_items_per_s)
    assert ticks.between(span_s).attainment < 0.99
    assert ticks[-1].decision.need.replica_items_per_s >= 0.85 * before


def test_an_oversized_fleet_steps_down_and_learns(seed):
    service, rate, span_s = drawn(seed)
    ticks = watch(service, steady(REPLICAS * rate, 2400 + span_s), 4 * REPLICAS, cold_start_s=60)
    assert ticks.replicas[-1] <= REPLICAS + 2, str(ticks)


def test_demand_leaves_out_what_failed_at_once_and_keeps_what_was_given_up(seed):
    service, rate, span_s = drawn(seed)
    offered = 2.5 * REPLICAS * service.server.max_requests_per_s
    clients = Clients(timeout_s=2 * service.slo_s, invalid_per_request=2.0)
    ticks = fixed(service, traffic((0, rate), (300, rate), (300, offered), (span_s, offered)), clients=clients)
    demands = [tick.decision.need.demand.items_per_s for tick in ticks.between(600)]
    assert sum(demands) / len(demands) == pytest.approx(offered, rel=0.1)
