"""The queries, against a real Prometheus that scrapes every series twice."""

import pytest

from e2e.integration.exporter import Exporter, triton_lines
from e2e.testbed.prometheus import Prometheus as PrometheusServer
from e2e.testbed.wait import wait_for
from tests.core.builders import pod
from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.prometheus.client import Prometheus
from warmline.prometheus.collector import Collector
from warmline.prometheus.settings import SignalSettings
from warmline.servers.reading.scrapes import ScrapePairs

ODD_TEXT = 'a"} or up{x=~".*\\ \N{SNOWMAN}\N{ROCKET}\n'
ACTIVE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"


def lines(age_s):
    def where(namespace, name=0, model="detector", cluster="east"):
        return {"namespace": namespace, "pod": f"pod-{name}", "model": model, "cluster": cluster}

    yield from triton_lines(where("plain"), 10, age_s)
    yield from triton_lines(where("plain", 1, model=ODD_TEXT), 30, age_s)
    yield from triton_lines(where("reborn"), 10, age_s)
    yield from triton_lines(where("elsewhere"), 99, age_s)
    # Triton on GPUs: an all-zero twin beside a set for each GPU, and an idle twin's summary is NaN.
    for gpu, rate in (({}, 0), ({"gpu_uuid": "a"}, 4), ({"gpu_uuid": "b"}, 6)):
        yield from triton_lines(where("gpus") | gpu, rate, age_s)
        for quantile in (0.5, 0.99):
            summary_us = rate * quantile * 1e5 if rate else float("nan")
            yield "nv_inference_request_summary_us", where("gpus") | gpu | {"quantile": str(quantile)}, summary_us
    for reason in ("REJECTED", "CANCELED", "BACKEND"):
        yield "nv_inference_request_failure", where("gpus") | {"version": "1", "reason": reason}, age_s
    yield from triton_lines(where("failing"), 40, age_s)
    for reason, rate in (("BACKEND", 100), ("REJECTED", 0), ("CANCELED", 0), ("OTHER", 0)):
        yield "nv_inference_request_failure", where("failing") | {"version": "1", "reason": reason}, rate * age_s
    yield from triton_lines(where("no-reasons"), 40, age_s)
    yield "nv_inference_request_failure", where("no-reasons") | {"version": "1"}, 100 * age_s
    yield from triton_lines(where("shared", cluster="east"), 10, age_s)
    yield from triton_lines(where("shared", cluster=ODD_TEXT), 7, age_s)
    yield from triton_lines({"k8s_ns": "renamed", "k8s_pod": "pod-0", "model": "detector"}, 12, age_s)

    yield ACTIVE, {"namespace": "plain", "pod": "pod-0", "UUID": "a"}, 0.25
    yield ACTIVE, {"namespace": "plain", "pod": "pod-1", "UUID": "b"}, 9.2e18
    for uuid, activity in (("c", 0.4), ("d", 0.8)):
        # The exporter's own pod has the name of a workload's pod in another namespace.
        labels = {"namespace": "plain", "pod": "pod-0", "exported_namespace": "gpus", "exported_pod": "pod-0"}
        yield ACTIVE, labels | {"UUID": uuid}, activity
    yield ACTIVE, {"pod_namespace": "renamed", "pod_name": "pod-0", "uuid": "e"}, 0.7


def lingering_lines(_):
    """A deleted pod, with far higher counters than the one that took its name; and one that nothing replaced."""
    for name in ("pod-0", "pod-gone"):
        yield from triton_lines({"namespace": "reborn", "pod": name, "model": "detector"}, 500, 86_400)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Exporter(lines) as exporter, Exporter(lingering_lines, frozen=True) as lingering:
        jobs = [exporter.job("first"), exporter.job("second")]
        jobs.append(lingering.job("lingering"))
        with PrometheusServer(tmp_path_factory.mktemp("prometheus"), jobs) as server:
            client = Prometheus(SignalSettings(prometheus_url=server.url))
            wait_for(lambda: len(client.query("up == 1")) == 3, "the jobs' first scrapes")
            yield server.url


def observe(url, namespace, *, name=0, model="detector", **settings):
    """The pod with its first sample, or the doubt that stands in the way."""
    settings = SignalSettings(prometheus_url=url, **settings)
    collector, pairs = Collector(settings, Prometheus(settings)), ScrapePairs()

    def attempt():
        signals = collector.collect({"triton": {namespace}})
        (seen,), signal_problem, _ = signals.observe(pairs, namespace, Server(type="triton", model=model), [pod(name)])
        return seen if seen.load else signal_problem and signal_problem.reason is not Reason.LEARNING and signal_problem

    return wait_for(attempt, "a sample")


def rate(seen):
    return pytest.approx(seen.load.requests / seen.load.duration_s, rel=0.01)


def test_a_pods_load_is_counted_once_and_only_in_its_own_namespace(url):
    seen = observe(url, "plain")
    assert rate(seen) == 10
    assert (seen.load.mean_queue_s, seen.load.mean_compute_s) == pytest.approx((0.02, 0.1))


def test_the_lingering_series_of_a_deleted_pod_change_nothing_for_the_pod_that_took_its_name(url):
    assert rate(observe(url, "reborn")) == 10


def test_gpus_and_failure_reasons_add_up_and_an_idle_twin_changes_nothing(url):
    seen = observe(url, "gpus")
    assert rate(seen) == 10
    assert seen.load.failures / seen.load.duration_s == pytest.approx(3, rel=0.01)
    assert dict(seen.load.latency_quantiles) == pytest.approx({0.5: 0.3, 0.99: 0.594})


@pytest.mark.parametrize(("namespace", "demand"), [("failing", 40), ("no-reasons", 140), ("gpus", 12)])
def test_failures_are_demand_unless_the_model_failed_them(url, namespace, demand):
    assert observe(url, namespace).load.arrivals_per_s == pytest.approx(demand, rel=0.01)


def test_engine_activity_joins_under_either_labelling_and_nonsense_is_unknown(url):
    assert observe(url, "plain").engine_activity == 0.25
    assert observe(url, "gpus").engine_activity == pytest.approx(0.6)
    assert observe(url, "plain", name=1, model=ODD_TEXT).engine_activity is None


def test_odd_names_stay_text(url):
    assert rate(observe(url, "plain", name=1, model=ODD_TEXT)) == 30
    assert observe(url, "plain", model="detec.*").reason is Reason.UNKNOWN_MODEL


@pytest.mark.parametrize(("cluster", "requests_per_s"), [("east", 10), (ODD_TEXT, 7)])
def test_a_matcher_picks_one_cluster_of_a_shared_store(url, cluster, requests_per_s):
    assert rate(observe(url, "shared", prometheus_matchers={"cluster": cluster})) == requests_per_s


def test_without_a_matcher_another_clusters_namesake_is_doubt_and_never_load(url):
    assert "several clusters" in observe(url, "shared").message


def test_label_names_can_be_set(url):
    labels = {"namespace_label": "k8s_ns", "pod_label": "k8s_pod"}
    seen = observe(url, "renamed", **labels, gpu_namespace_label="pod_namespace", gpu_pod_label="pod_name")
    assert (rate(seen), seen.engine_activity) == (12, 0.7)


@pytest.mark.parametrize("namespaces", [1, 60, 1000])
def test_a_slot_is_one_query_however_much_it_covers(url, namespaces):
    settings = SignalSettings(prometheus_url=url)
    prometheus = Prometheus(settings)
    signals = Collector(settings, prometheus).collect({"triton": {"plain", *(f"team-{n}" for n in range(namespaces))}})
    assert set(signals.scrapes["triton"]) == {("plain", "pod-0"), ("plain", "pod-1")}
    assert prometheus.queries_by_result == {"success": 1, "error": 0}


def test_a_part_of_a_namespace_is_read_by_its_pods_names(url):
    settings = SignalSettings(prometheus_url=url)
    signals = Collector(settings, Prometheus(settings)).collect({"triton": {"plain"}}, ["pod-0", "other"])
    assert set(signals.scrapes["triton"]) == {("plain", "pod-0")}
    assert signals.gpus.of_replica("plain", pod(0))[0] == 0.25
