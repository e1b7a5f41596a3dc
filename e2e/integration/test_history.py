"""A policy's past, from a real Prometheus. The series are synthetic, kube-state-metrics' too."""

import time

import numpy as np
import pytest

from e2e.testbed.backfill import PastSeries, backfill
from e2e.testbed.prometheus import Prometheus as PrometheusServer
from e2e.testbed.wait import wait_for
from tests.core.builders import policy
from tests.core.plain_fleet import Model, Server, poisson_arrivals
from warmline.controller.learning.history import HistoryLoader
from warmline.core.cold_start import estimate_cold_start
from warmline.core.decide import State
from warmline.core.observation import Pod, PodStart
from warmline.prometheus.client import Prometheus
from warmline.prometheus.settings import SignalSettings

NOW_S = time.time() // 60 * 60 - 60
HOUR_S, DAY_S = 3600, 86_400
OLD, NEW = "detector-7d9f8b6c54", "detector-5b6c7d8f94"
LIVE = f"{NEW}-x2x4z"
ODD_MODEL = 'a"} or vector(9) #\\.*\N{SNOWMAN}'
SCRAPE_INTERVALS_S = (1, 15, 60)
# By namespace: (model, reason, requests a second), beside 40 that succeed.
FAILURES = {
    "failing": [("detector", "BACKEND", 100), ("detector", "REJECTED", 0)],
    "no-reasons": [("detector", None, 100)],
    "step-fails": [("detector", "OTHER", 200), ("infer", "BACKEND", 100)],
    "step-fails-once": [("detector", "OTHER", 100), ("infer", "BACKEND", 100)],
    "step-times-out": [("detector", "OTHER", 30), ("infer", "REJECTED", 10), ("infer", "BACKEND", 5)],
    "step-no-reasons": [("detector", None, 100), ("infer", None, 100)],
    "unnamed-step": [("detector", "OTHER", 30), ("infer", "REJECTED", 10), ("infer", "BACKEND", 5)],
    "step-of-bls": [("detector", "REJECTED", 30), ("detector", "BACKEND", 7), ("infer", "BACKEND", 5)],
}
# The mean queue time, in microseconds, tells an ensemble from a BLS model.
QUEUE_US = {"unnamed-step": 1, "step-of-bls": 500}


def live(name, template="5b6c7d8f94", created_s=NOW_S - 3 * HOUR_S):
    return Pod(name, name, template, PodStart(created_s, created_s, created_s + 5, created_s + 40))


def served(namespace, pod, rate, from_h=6, to_h=0, *, every_s=60, metric="nv_inference_count", **labels):
    times_s = np.arange(NOW_S - from_h * HOUR_S, NOW_S - to_h * HOUR_S + 1, every_s)
    labels = {"namespace": namespace, "pod": pod, "model": "detector", "version": "1"} | labels
    return PastSeries(metric, labels, times_s, rate * (times_s - times_s[0]))


def recorded(metric, namespace, value=1.0, **labels):
    return PastSeries(metric, {"namespace": namespace} | labels, NOW_S - HOUR_S * np.array([2.6, 2.5]), value)


def owned(namespace, pod, kind, name, through=None):
    owner = {"owner_kind": kind, "owner_name": name, "owner_is_controller": "true"}
    if through is None:
        return [recorded("kube_pod_owner", namespace, pod=pod, **owner)]
    return [
        *owned(namespace, pod, "ReplicaSet", through),
        recorded("kube_replicaset_owner", namespace, replicaset=through, **owner, copy=pod),
    ]


def started(namespace, pod, created_s, took_s, restarts=0):
    marks = {
        "kube_pod_created": created_s,
        "kube_pod_status_scheduled_time": created_s + 1,
        "kube_pod_container_state_started": created_s + 20,
        # It lapsed, and was Ready again later.
        "kube_pod_status_ready_time": [created_s + took_s, created_s + took_s + 900],
        "kube_pod_container_status_restarts_total": restarts,
    }
    return [recorded(metric, namespace, value, pod=pod, uid=pod) for metric, value in marks.items()]


def rollout(namespace):
    """`detector` serves 10 a second, then is rolled out and serves 20. Each neighbour's rate is a telltale."""
    yield served(namespace, f"{OLD}-bcdfg", 4, 6, 3)
    yield served(namespace, f"{OLD}-hjklm", 6, 6, 3)
    yield served(namespace, LIVE, 20, 3, 0)
    yield served(namespace, "detector-v2-6f7d8c9b44-bcdfg", 100, 6, 3)
    yield served(namespace, "detector-v2-86b5c4d7f9-hjklm", 200, 3, 0)
    # A Job `detector-v2`, and StatefulSets `detector` and `detector-0`.
    yield served(namespace, "detector-v2-bcdfg", 400)
    yield served(namespace, "detector-0", 800)
    yield served(namespace, "detector-0-0", 1600)
    yield served(namespace, "detector-24567", 3200)
    yield served(namespace, LIVE, 6400, model="other")


def with_owners(namespace):
    yield from rollout(namespace)
    for pod in (f"{OLD}-bcdfg", f"{OLD}-hjklm", LIVE):
        yield from owned(namespace, pod, "Deployment", "detector", through=pod[:-6])
    yield from owned(namespace, "detector-v2-6f7d8c9b44-bcdfg", "Deployment", "detector-v2", "detector-v2-6f7d8c9b44")
    # Only their owners tell these from the Deployment's: an Argo Rollout of the same name, and an unlucky Job.
    yield served(namespace, "detector-99887766-bcdfg", 12_800)
    yield from owned(namespace, "detector-99887766-bcdfg", "Rollout", "detector", through="detector-99887766")
    yield served(namespace, "detector-456789-bcdfg", 25_600)
    yield from owned(namespace, "detector-456789-bcdfg", "Job", "detector-456789")
    yield served(namespace, "worker-of-any-name", 7)
    yield from owned(namespace, "worker-of-any-name", "Pool", "detector")
    yield from started(namespace, f"{OLD}-bcdfg", NOW_S - 6 * HOUR_S, 300)
    yield from started(namespace, f"{OLD}-hjklm", NOW_S - 5 * HOUR_S, 999, restarts=2)
    yield from started(namespace, LIVE, NOW_S - 3 * HOUR_S, 140)
    yield from started(namespace, "detector-v2-6f7d8c9b44-bcdfg", NOW_S - 2.9 * HOUR_S, 555)


def counters(namespace, pod, every_s, from_s, to_s=0, model=None):
    """Of a simulated server under 10 requests a second."""
    server, rng = Server(model or Model()), np.random.default_rng(every_s)
    times_s = np.arange(NOW_S - from_s, NOW_S - to_s + 1, every_s)
    loads = [server.run(poisson_arrivals(rng, 10, at_s - every_s, at_s), at_s - every_s, at_s)[0] for at_s in times_s]
    each = {key: np.array([load[key] for load in loads]) for key in loads[0]}
    growths = {
        "request_success": each["requests"],
        "count": each["items"],
        "exec_count": each["batches"],
        "request_duration_us": 1e6 * each["requests"] * each["mean_latency_s"],
        "queue_duration_us": 1e6 * each["requests"] * each["mean_queue_s"],
        "compute_infer_duration_us": 1e6 * each["requests"] * each["mean_compute_s"],
    }
    labels = {"namespace": namespace, "pod": pod, "model": "detector", "version": "1"}
    return [PastSeries(f"nv_inference_{name}", labels, times_s, np.cumsum(growth)) for name, growth in growths.items()]


def everything():
    yield from rollout("names")
    yield from with_owners("owners")
    yield served("names-b", LIVE, 51_200)
    for copy in ({"replica": "a"}, {"replica": "b"}, {"job": "second"}):
        yield served("copies", LIVE, 10, every_s=15, **copy)
        for reason in ("REJECTED", "BACKEND"):
            yield served("copies", LIVE, 1, metric="nv_inference_request_failure", reason=reason, **copy)
    for namespace, failures in FAILURES.items():
        yield served(namespace, LIVE, 40)
        if namespace in QUEUE_US:
            yield served(namespace, LIVE, 40, metric="nv_inference_request_success")
            yield served(namespace, LIVE, 40 * QUEUE_US[namespace], metric="nv_inference_queue_duration_us")
        for model, reason, rate in failures:
            labels = {"model": model} | ({"reason": reason} if reason else {})
            yield served(namespace, LIVE, rate, metric="nv_inference_request_failure", **labels)
    yield served("gap", LIVE, 10, 6, 4)
    yield served("gap", LIVE, 0, 2, 1, instance="idle")
    yield served("long", f"{OLD}-bcdfg", 10, 14.5 * 24)
    yield served("odd", LIVE, 10, model=ODD_MODEL)
    yield served("odd", LIVE, 100)
    for cluster, rate in (("east", 10), ("west", 100)):
        yield served("", "", rate, ns="relabelled", name=f"{OLD}-bcdfg", cluster=cluster)
    for every_s in SCRAPE_INTERVALS_S:
        yield from counters(f"every-{every_s}", LIVE, every_s, 1 + 1800)
    yield from counters("young", LIVE, 1, 70)
    yield from counters("canary", LIVE, 15, 900)
    yield from counters("canary", f"{NEW}-bcdfg", 15, 900)
    yield from counters("canary", f"{OLD}-bcdfg", 15, 900, model=Model(beta_s=0.1))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("history")
    backfill(directory, (each._replace(labels={k: v for k, v in each.labels.items() if v}) for each in everything()))
    with PrometheusServer(directory) as server:
        yield server


class Loaded:
    def __init__(self, prometheus, namespace, pods=None, *, tick_s=15.0, settings=None, **fields):
        settings = SignalSettings(prometheus_url=prometheus.url, prometheus_timeout_s="60s", **settings or {})
        client = Prometheus(settings)
        loader = HistoryLoader(settings, client, tick_s)
        task, self.spec, self.state = loader.open(namespace), policy(**fields), State()

        def advance():
            self.state = task.advance(self.spec, self.state, [live(LIVE)] if pods is None else pods, NOW_S)
            return not task.is_pending

        try:
            wait_for(advance, "the history to load", interval_s=0.01)
        finally:
            loader.close()
        self.finding, self.queries = task.finding, client.queries_by_result.total()
        self.history = self.state.planner.forecaster.history

    def hours_ago(self, *hours):
        return [float(self.history.items_per_s[int(NOW_S / 60 - each * 60) - self.history.minute]) for each in hours]


@pytest.mark.parametrize(("namespace", "join"), [("names", "by name"), ("owners", "kube-state-metrics")])
def test_detector_takes_its_own_pods_across_a_rollout_and_no_neighbours(server, namespace, join):
    loaded = Loaded(server, namespace)
    assert loaded.hours_ago(5, 1) == pytest.approx([10, 20])
    assert loaded.history.peak(DAY_S) < 30
    assert loaded.finding[:2] == ("True", "Loaded")
    assert join in loaded.finding.message


@pytest.mark.parametrize(
    ("namespace", "target", "rates"),
    [
        ("names", {"kind": "Deployment", "name": "detector-v2"}, [100, 200]),
        ("names", {"kind": "StatefulSet", "name": "detector"}, [800, 800]),
        ("names", {"kind": "StatefulSet", "name": "detector-0"}, [1600, 1600]),
        ("names", {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "detector"}, [10, 20]),
        ("owners", {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "detector"}, [12_800] * 2),
        ("owners", {"apiVersion": "example.com/v1", "kind": "Pool", "name": "detector"}, [7, 7]),
    ],
)
def test_each_neighbour_takes_its_own_too(server, namespace, target, rates):
    assert Loaded(server, namespace, [], scaleTargetRef=target).hours_ago(5, 1) == pytest.approx(rates)


def test_an_unknown_kind_without_owners_has_only_its_live_pods(server):
    loaded = Loaded(server, "names", scaleTargetRef={"apiVersion": "a.io/v1", "kind": "Pool", "name": "detector"})
    assert loaded.hours_ago(1) == pytest.approx([20])
    assert len(loaded.history.items_per_s) <= 180


def test_past_cold_starts_are_first_starts_of_its_own_pods(server):
    loaded = Loaded(server, "owners")
    starts = [(start.template, start.total_s) for start in loaded.state.starts.starts]
    assert starts == [("7d9f8b6c54", 300), ("5b6c7d8f94", 140)]
    assert estimate_cold_start(loaded.state.starts, loaded.spec, NOW_S).duration_s == 140


def test_copies_count_once_and_timeouts_count(server):
    assert Loaded(server, "copies").hours_ago(1) == pytest.approx([11])


@pytest.mark.parametrize(("namespace", "demand"), list(zip(FAILURES, (40, 140, 40, 40, 50, 140, 50, 70), strict=True)))
def test_failures_are_demand_unless_the_model_failed_them(server, namespace, demand):
    steps = ["infer"] if namespace.startswith("step") else []
    loaded = Loaded(server, namespace, server={"type": "triton", "model": "detector", "steps": steps})
    assert loaded.hours_ago(1) == pytest.approx([demand])


def test_a_gap_stays_a_gap_to_its_edges_and_idleness_is_zero(server):
    loaded = Loaded(server, "gap")
    assert loaded.hours_ago(5, 3, 1.5) == pytest.approx([10, np.nan, 0], nan_ok=True)
    assert set(np.nan_to_num(loaded.history.items_per_s).round(3).tolist()) == {0, 10}


def test_two_weeks_come_whole_and_older_chunks_are_asked_for_only_where_there_are_any(server):
    long, short = Loaded(server, "long", []), Loaded(server, "names", [])
    assert len(long.history.items_per_s) >= 14 * 1440
    assert long.history.items_per_s == pytest.approx(10)
    assert (long.queries, short.queries) == (4, 3)


def test_a_policys_strings_stay_text(server):
    odd = {"type": "triton", "model": ODD_MODEL, "steps": ['"|.*']}
    assert Loaded(server, "odd", server=odd).hours_ago(1) == pytest.approx([10])
    for fields in (
        {"server": {"type": "triton", "model": ".*"}},
        {"scaleTargetRef": {"kind": "Deployment", "name": "detect.r"}},
    ):
        assert Loaded(server, "odd", [], **fields).finding[:2] == ("True", "NoHistory")


def test_the_operators_labels_and_matchers_apply(server):
    settings = {"namespace_label": "ns", "pod_label": "name", "prometheus_matchers": {"cluster": "east"}}
    assert Loaded(server, "relabelled", settings=settings).hours_ago(1) == pytest.approx([10])


@pytest.mark.parametrize("tick_s", [2.0, 15.0])
@pytest.mark.parametrize("every_s", SCRAPE_INTERVALS_S)
def test_a_new_policy_has_a_capacity_at_once(server, every_s, tick_s):
    capacity = Loaded(server, f"every-{every_s}", tick_s=tick_s).state.learner.capacity
    assert capacity.source == "Learned"
    # The simulated server holds 15.5 a second within the SLO.
    assert 9 < capacity.low_items_per_s < 17
    assert 12 < capacity.likely_items_per_s < 21


def test_half_a_minute_of_a_young_pod_is_enough(server):
    learner = Loaded(server, "young", [live(LIVE, created_s=NOW_S - 110)], tick_s=2.0).state.learner
    assert learner.capacity is not None


def test_the_capacity_is_that_of_the_commonest_template(server):
    pods = [live(f"{OLD}-bcdfg", "old", NOW_S - DAY_S), live(LIVE), live(f"{NEW}-bcdfg")]
    learner = Loaded(server, "canary", pods).state.learner
    assert learner.evidence.template == "5b6c7d8f94"
    assert learner.capacity.batches.least_latency_s(learner.shape) == pytest.approx(0.425, abs=0.05)
