"""The scale benchmark's synthetic series."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.scale.plan import PODS, SCRAPE_INTERVAL_S, Plan, surges, workloads
from benchmarks.scale.series import PENDING, SURGING_QUEUE, PodSeries


def values(text, name):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return [sample.value for sample in samples if sample.name == name]


@pytest.fixture
def series():
    series = PodSeries(workloads(Plan(1))[0], seed=0)
    for number in range(PODS):
        series.add(f"pod-{number}", "10.0.0.1", "node")
    return series


def test_a_surge_shows_on_every_pod_in_one_scrape_and_on_none_before(series):
    series.surge_due_s = 40 * SCRAPE_INTERVAL_S - 1
    *before, first = [values(series.scrape(number * SCRAPE_INTERVAL_S), PENDING) for number in range(41)]
    assert max(map(max, before)) < SURGING_QUEUE < min(first)


def test_the_pods_that_remain_serve_all_of_the_demand(series):
    series.remove("pod-3")
    served = values(series.scrape(0), "nv_inference_count")
    assert len(set(served)) > len(served) / 2
    assert len(served) == PODS - 1
    assert sum(served) == pytest.approx(series.workload.requests_per_s(0) * SCRAPE_INTERVAL_S, rel=0.04)


def test_a_thousand_policies_have_enough_surges_in_enough_namespaces():
    plan = Plan(1000)
    assert len(surges(plan)) >= 100
    assert len({index // plan.policies_per_namespace for index in surges(plan)}) > 50
