"""What a gateway's series add to the pods' own, or put in their place."""

from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from e2e.integration.exporter import triton_lines
from tests.api.policies import spec
from tests.core.builders import policy
from warmline import Autoscaler, Pod
from warmline.autoscaler import PodReader
from warmline.prometheus.settings import SignalSettings
from warmline.servers.reading.gateways import PRESETS
from warmline.servers.reading.http import http_load
from warmline.servers.reading.scrapes import gateway_scrape_of

TRAEFIK = {"preset": "traefik", "service": "detector"}
GENERIC = {"server": {"type": "generic"}, "gateway": TRAEFIK}


def counted(preset, age_s, rates, bounds=(0.1, 0.3, 1.2), late_share=0.0, **labels):
    """A gateway's series after this long at these rates by status. Requests take 50 ms, or 1 s if they are late."""
    gateway = PRESETS[preset]
    histogram, unit_s = gateway.latency_metric, gateway.unit_s
    for status, rate in rates.items():
        own, count = {gateway.status_labels[0]: status, **labels}, rate * age_s
        if gateway.metric != f"{histogram}_count":
            yield gateway.metric, own, count
        yield f"{histogram}_count", own, count
        yield f"{histogram}_sum", own, count * (0.05 + 0.95 * late_share) / unit_s
        for bound_s in bounds:
            yield f"{histogram}_bucket", own | {"le": f"{bound_s / unit_s:g}"}, count * (1 - late_share * (bound_s < 1))


def load_of(preset, lines):
    return http_load(PRESETS[preset], *(gateway_scrape_of(PRESETS[preset], at_s, lines(at_s)) for at_s in (10, 20)))


def observe(fields, gateway, pod_rate=None, pods=2, gateways=1):
    reader = PodReader(policy(**fields))
    for at_s in (100, 115):
        samples = list(triton_lines({"model": "detector"}, pod_rate, at_s)) if pod_rate is not None else []
        own = [Pod(f"p{n}", 1, 2, at_s, samples) for n in range(pods)]
        fronts = [Pod(f"g{n}", 1, 2, at_s - n, list(gateway(at_s - n))) for n in range(gateways)]
        told = reader.observe(at_s, pods, own, 15, fronts)
    return told


def test_a_real_traefiks_scrape_is_read():
    text = (Path(__file__).parents[1] / "prometheus/recorded/traefik_3.7.prom").read_text()
    lines = [(s.name, s.labels, s.value) for family in text_string_to_metric_families(text) for s in family.samples]
    load = load_of("traefik", lambda at_s: lines if at_s == 20 else [])
    assert (load.requests, load.failures, load.mean_latency_s) == (416, 0, pytest.approx(0.0709, abs=1e-4))
    assert load.end_to_end[2:] == ((0.1, 0.3, 1.2, 5), (348, 416, 416, 416))


@pytest.mark.parametrize(
    ("preset", "status", "labels", "counts"),
    [
        ("traefik", "204", {}, (10, 0, 0, 0)),
        ("traefik", "404", {}, (0, 0, 0, 0)),
        ("traefik", "500", {}, (0, 10, 10, 0)),
        ("traefik", "503", {}, (0, 10, 0, 0)),
        ("traefik", "499", {}, (0, 10, 0, 10)),
        ("traefik", "0", {"protocol": "grpc"}, (10, 0, 0, 0)),
        ("traefik", "2", {"protocol": "grpc"}, (10, 0, 0, 0)),
        ("traefik", "4", {"protocol": "grpc"}, (0, 10, 0, 10)),
        ("istio", "0", {}, (0, 10, 0, 10)),
        ("istio", "200", {"grpc_response_status": "13"}, (0, 10, 10, 0)),
        ("ingress-nginx", "2xx", {}, (10, 0, 0, 0)),
        ("envoy", "2", {}, (10, 0, 0, 0)),
        ("envoy", "4", {}, (0, 0, 0, 0)),
        ("llm-d", "rejected", {}, (0, 10, 0, 0)),
        ("llm-d", "failed", {}, (0, 10, 10, 0)),
        ("opentelemetry", "200", {"http_route": "/predict"}, (10, 0, 0, 0)),
        ("opentelemetry", "200", {"http_route": "/v1/healthz"}, (0, 0, 0, 0)),
    ],
)
def test_each_status_is_served_or_a_miss_and_demand_or_not(preset, status, labels, counts):
    load = load_of(preset, lambda at_s: counted(preset, at_s, {status: 1}, **labels))
    assert (load.requests, load.failures, load.errors, load.abandoned) == counts
    assert (load.end_to_end.requests if load.end_to_end else 0) == load.requests


def test_failures_in_a_histogram_without_a_status_do_not_pass_for_fast_answers():
    def lines(at_s):
        for name, labels, value in counted("prometheus-http", at_s, {"2xx": 5, "4xx": 5}, late_share=0.1):
            yield name, labels if name == "http_requests_total" else {"le": labels.get("le", "")}, value

    histogram = load_of("prometheus-http", lines).end_to_end
    assert (histogram.requests, histogram.within[1]) == (50, 40)


def test_pods_without_series_share_what_all_of_the_gateways_instances_saw():
    told = observe(GENERIC, lambda at_s: counted("traefik", at_s, {"200": 10, "499": 2}), pods=4, gateways=2)
    assert told.signal_problem is None
    assert [pod.load.arrivals_per_s for pod in told.pods] == pytest.approx([6] * 4)


@pytest.mark.parametrize(
    ("statuses", "demand"),
    [({"200": 20, "503": 10}, 30), ({"200": 14, "499": 6}, 20), ({"200": 14, "500": 6}, 20), ({"200": 5}, 20)],
    ids=["never reached a pod", "answered too late", "called a success", "others bypass the gateway"],
)
def test_a_gateway_adds_its_misses_and_only_the_demand_that_the_pods_did_not_see(statuses, demand):
    told = observe({"gateway": TRAEFIK}, lambda at_s: counted("traefik", at_s, statuses), pod_rate=10)
    loads = [pod.load for pod in told.pods]
    assert sum(load.arrivals_per_s for load in loads) == pytest.approx(demand)
    assert sum(load.failures for load in loads) / 15 == pytest.approx(sum(statuses.values()) - statuses["200"])
    assert sum(load.end_to_end.requests for load in loads) / 15 == pytest.approx(statuses["200"])


@pytest.mark.parametrize("fields", [GENERIC, {"gateway": TRAEFIK}])
def test_a_service_that_the_gateway_does_not_know_is_a_doubt_and_never_an_idle_one(fields):
    assert "Check gateway.service" in observe(fields, lambda _: [], pod_rate=10).signal_problem.message


def advice_after(slo, rates, late_share=0.0, pods=2):
    scaler = Autoscaler(spec(**GENERIC, slo={"latency": slo}))
    for at_s in range(15, 300, 15):
        gateway = Pod("g", 1, 2, at_s, list(counted("traefik", at_s, rates, late_share=late_share)))
        advice = scaler.step(at_s, max(1, pods), [Pod(f"p{n}", 1, 2) for n in range(pods)], [gateway])
    return advice


def test_attainment_is_exact_on_a_bound_and_a_range_between_two():
    assert advice_after("300ms", {"200": 10}, 0.02).attainment_range == pytest.approx((0.98, 0.98))
    assert advice_after("600ms", {"200": 10}, 0.02).attainment_range == pytest.approx((0.98, 1.0))


def test_requests_that_found_no_pod_are_misses():
    assert advice_after("300ms", {"503": 10}, pods=0).attainment == 0


def test_settings_add_a_gateway_or_change_a_preset_but_never_leave_out_the_namespace():
    def gateways(**sources):
        return SignalSettings(prometheus_url="http://127.0.0.1:1", wake_sources=sources).gateways

    own = {"metric": "requests", "namespaceLabel": "ns", "serviceLabel": "svc"}
    found = gateways(istio=own, traefik={"matchers": {"job": "edge"}})
    assert (found["istio"].latency_metric, found["istio"].matchers) == (None, {})
    assert found["traefik"] == PRESETS["traefik"].model_copy(update={"matchers": {"job": "edge"}})
    with pytest.raises(ValidationError, match="reads only its namespace"):
        gateways(mine={"metric": "requests", "serviceLabel": "svc"})


def ticks(gateways, pods=lambda _: 2):
    """What a generic policy is told at each of eight ticks. `gateways` gives each instance's series at a time."""
    reader = PodReader(policy(**GENERIC))
    for at_s in range(1000, 1120, 15):
        fronts = [Pod(f"g{n}", 1, 2, at_s, list(lines)) for n, lines in enumerate(gateways(at_s))]
        yield reader.observe(at_s, pods(at_s), [Pod(f"p{n}", 1, 2) for n in range(pods(at_s))], 15, fronts)


@pytest.mark.parametrize("statuses", [{"404": 1}, {"404": 1, "201": 1}])
def test_a_series_that_one_scrape_lacks_is_neither_a_lull_nor_a_spike(statuses):
    def gateways(at_s):
        return [counted("traefik", at_s, statuses | ({} if at_s == 1045 else {"200": 9}))]

    rates = [told.pods[0].load.arrivals_per_s for told in ticks(gateways) if told.pods[0].load]
    assert len(rates) >= 4 and rates == pytest.approx([(9 + statuses.get("201", 0)) / 2] * len(rates))


def test_an_instance_that_goes_silent_is_a_doubt():
    told = list(ticks(lambda at_s: [counted("traefik", at_s, {"200": 10}) for _ in range(1 + (at_s < 1060))]))
    assert [bool(each.signal_problem) for each in told[1:]] == [False] * 3 + [True] * 4


def test_a_port_that_is_called_metrics_makes_no_request_a_probe():
    lines = lambda at_s: counted("prometheus-http", at_s, {"2xx": 1}, handler="/predict", endpoint="metrics")  # noqa: E731
    assert load_of("prometheus-http", lines).requests == 10


def test_pods_that_have_gone_keep_their_part_of_a_sample():
    reader = PodReader(policy(**GENERIC))
    for now_s, scraped_s, count in ((1000, 1000, 4), (1030, 1030, 4), (1045, 1030, 2)):
        gateway = Pod("g", 1, 2, scraped_s, list(counted("traefik", scraped_s, {"200": 40})))
        told = reader.observe(now_s, count, [Pod(f"p{n}", 1, 2) for n in range(count)], 15, [gateway])
    assert told.pods[0].load.arrivals_per_s == pytest.approx(10)
