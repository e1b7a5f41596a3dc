import numpy as np
import pytest

from tests.core.plain_fleet import Model, steady_latencies
from warmline.core.models.queueing import (
    Replica,
    capacity_items_per_s,
    miss_share,
    operating_point,
    size_biased_batch,
)


def replica_of(model):
    return Replica(model.alpha_s, model.beta_s, model.max_batch, model.instances, model.items * model.burst)


@pytest.mark.parametrize(
    ("model", "latency_s", "error"),
    [
        (Model(), 1.6, 0.05),
        (Model(), 1.2, 0.05),
        (Model(0.003125, 0.05, 64), 0.2, 0.05),
        (Model(0.01, 0.16, 8), 0.55, 0.08),
        (Model(items=4), 1.6, 0.15),
        (Model(0.02, 0.02, 32), 0.3, 0.15),
        (Model(instances=2), 1.3, 0.35),
        (Model(0.05, 0.05, 1), 0.6, 0.25),
    ],
)
def test_capacity_is_where_a_simulated_replica_crosses_the_slo(model, latency_s, error):
    requests_per_s = capacity_items_per_s(replica_of(model), latency_s, 0.01) / model.items
    below, above = (steady_latencies(model, requests_per_s * share)[1] for share in (1 - error, 1 + error))
    assert np.mean(below > latency_s) < 0.01 < np.mean(above > latency_s)


@pytest.mark.parametrize("utilisation", [0.3, 0.5, 0.8])
def test_without_batching_the_mean_wait_is_that_of_m_d_1(utilisation):
    point = operating_point(Replica(0.0, 1.0, max_batch=1), utilisation)
    assert point.mean_queue_s == pytest.approx(utilisation / (2 * (1 - utilisation)), rel=0.1)


@pytest.mark.parametrize("requests_per_s", [1, 4, 12])
def test_mean_compute_time_belongs_to_the_size_biased_batch(requests_per_s):
    load, _ = steady_latencies(Model(), requests_per_s)
    assert size_biased_batch(load.requests / load.batches, 1) == pytest.approx(
        (load.mean_compute_s - 0.4) / 0.025, rel=0.06
    )


def test_everything_misses_beyond_the_throughput_or_below_the_models_own_latency():
    assert miss_share(replica_of(Model()), 20.1, 100) == 1
    assert miss_share(replica_of(Model()), 0.01, 0.42) == 1


def test_latency_at_a_share_inverts_the_miss_share():
    for items_per_s in (8, 17):
        point = operating_point(replica_of(Model()), items_per_s)
        assert point.miss_share(point.latency_at_s(0.01)) == pytest.approx(0.01, rel=0.15)
