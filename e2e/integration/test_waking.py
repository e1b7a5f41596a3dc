"""Going to zero and waking, with a real API server and Prometheus. The gateway's and the pods' series are synthetic."""

import json
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from e2e.integration.exporter import Exporter, triton_lines
from e2e.integration.site import Site
from e2e.testbed.api_server import ApiServer
from e2e.testbed.process import Daemon
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.wait import wait_for
from warmline.prometheus import client
from warmline.prometheus.settings import SignalSettings
from warmline.prometheus.wake import Calls, WakeReader
from warmline.servers.reading import gateways

# The gateway runs in a namespace of its own, which its scrape job puts in `namespace`.
SOURCE = {
    "metric": "gateway_requests_total",
    "namespaceLabel": "exported_namespace",
    "serviceLabel": "service",
    "matchers": {"side": "caller"},
    "heartbeatMetric": "gateway_build_info",
}
SOURCES = {"ingress": SOURCE, "unscraped": SOURCE | {"heartbeatMetric": "absent"}, "unused": SOURCE}
TARGETS = ("first", "restarted", "mistyped", "unknown", "blind")


class Gateway:
    def __init__(self):
        self.counters = {}
        self.served_by_mistyped = 0

    def set(self, namespace, service, count, pod="gateway-0", side="caller"):
        self.counters[namespace, service, pod, side] = count

    def lines(self, _):
        yield "gateway_build_info", {}, 1
        for (namespace, service, pod, side), count in self.counters.copy().items():
            if count is not None:
                labels = {"namespace": namespace, "service": service, "pod": pod, "side": side}
                yield "gateway_requests_total", labels, count

    def pod_lines(self, _):
        for name in TARGETS:
            served = self.served_by_mistyped if name == "mistyped" else 0
            yield from triton_lines({"namespace": "default", "pod": f"{name}-0", "model": "detector"}, served, 1)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    gateway = Gateway()
    with Exporter(gateway.lines) as counters, Exporter(gateway.pod_lines) as pods:
        # Prometheus marks a series as ended only if it stamps the samples itself.
        job = counters.job("gateway") | {"honor_timestamps": False}
        job["static_configs"][0]["labels"] = {"namespace": "edge"}
        with Prometheus(tmp_path_factory.mktemp("prometheus"), [job, pods.job()]) as prometheus:
            gateway.url = prometheus.url
            yield gateway


def test_every_request_is_seen_and_nothing_else_is_taken_for_one(gateway):
    prometheus = client.Prometheus(SignalSettings(prometheus_url=gateway.url))
    reader = WakeReader(gateways.Gateway.model_validate(SOURCE), {}, 0.5, prometheus)
    called = {"grown": 6, "reset": 1, "new": 1, "new-pod": 1, "old-count": 10**6}
    quiet = ("still", "zeroed", "gap", "pod-left", "other-side", "other-namespace")

    def read():
        reader.read({"team": {*called, *quiet, "gone-pod"}})
        return reader.view.calls.get("team", {})

    def await_stored(selector, count):
        wait_for(
            lambda: [each.value for each in prometheus.query(f"gateway_requests_total{{{selector}}}")] == count,
            f"{selector} to read {count}",
            timeout_s=60,
        )

    for name in (*quiet, "grown", "reset", "new-pod"):
        gateway.set("team", name, 5)
    wait_for(lambda: len(read()) == 9 and not any(each.per_s for each in read().values()), "rest", timeout_s=60)
    since_s = time.time()
    assert reader.view.error is None

    gateway.set("team", "zeroed", 0)
    gateway.set("team", "gap", None)
    gateway.set("team", "pod-left", None)
    gateway.set("team", "other-side", 9, side="callee")
    gateway.set("rival", "other-namespace", 9)
    for name, count in called.items():
        gateway.set("team", name, count, pod="gateway-1" if name == "new-pod" else "gateway-0")
    highest_per_s = {}

    def seen():
        calls = read()
        for name, each in calls.items():
            highest_per_s[name] = max(each.per_s, highest_per_s.get(name, 0))
        return all((calls.get(name, Calls()).last_s or 0) > since_s for name in called)

    wait_for(seen, "each request to be seen", timeout_s=60, describe=read)
    await_stored('service="gap"', [])
    gateway.set("team", "gap", 5)
    await_stored('service="gap"', [5])
    seen()
    assert all(read()[name].last_s <= since_s for name in quiet)
    assert max(highest_per_s.values()) <= 1 / 2

    gateway.set("team", "gone-pod", 1)
    await_stored('service="gone-pod"', [1])
    gateway.set("team", "gone-pod", None)
    await_stored('service="gone-pod"', [])
    assert read()["gone-pod"].last_s > since_s
    assert set(reader.view.calls) == {"team"}


@pytest.fixture(scope="module")
def site(gateway, tmp_path_factory):
    folder = tmp_path_factory.mktemp("waking")
    with ApiServer(folder / "api") as api:
        api.kubectl("apply", "-f", Path(__file__).parents[2] / "crds")
        api.kubectl("wait", "--for=condition=Established", "crd", "--all")
        site = Site(api)
        command = [Path(sys.executable).with_name("warmline"), "run", f"--prometheus-url={gateway.url}", "--tick=500ms"]
        command += [f"--kubeconfig={api.kubeconfig}", f"--listen=127.0.0.1:{site.port}"]

        @contextmanager
        def operator():
            with Daemon([*command, f"--wake-sources={json.dumps(SOURCES)}"], folder / "operator.log") as daemon:
                daemon.wait_until(lambda: site.http("/readyz").ok, "the operator")
                yield

        site.operator = operator
        yield site


def test_targets_sleep_and_wake_only_for_their_own_requests_across_a_restart(site, gateway):
    def sleeper(name, source="ingress", service=None):
        site.target(name)
        wake = {"source": source, "service": service or name}
        site.policy(name, minWarmReplicas=0, wake=wake, scaleDown={"delay": "0s"})

    def serve_mistyped():
        gateway.served_by_mistyped += 1
        gateway.set("default", "mistyped", gateway.served_by_mistyped)
        conditions = site.status("mistyped").get("conditions", ())
        return next(
            (
                each["message"]
                for each in conditions
                if "has metrics for" in each["message"] and "mistyped" in each["message"]
            ),
            None,
        )

    gateway.set("elsewhere", "secret", 7)
    for name in ("first", "restarted"):
        gateway.set("default", name, 0)
    sleeper("first")
    sleeper("restarted")
    sleeper("mistyped", service="mistypo")
    sleeper("unknown", source="ingres")
    sleeper("blind", source="unscraped")
    site.policy(
        "badly-zoned", schedules=[{"cron": "0 9 * * *", "timeZone": "Mars", "duration": "1h", "minWarmReplicas": 1}]
    )

    with site.operator():
        message = wait_for(serve_mistyped, "the mistyped service to be noticed", timeout_s=60)
        assert message.endswith("In this namespace it has metrics for: first, mistyped, restarted")
        assert "Mars is unknown" in site.await_condition("badly-zoned", "Ready", "InvalidPolicy")["message"]
        refusal = site.await_condition("unknown", "Ready", "UnknownSource")
        assert (refusal["status"], "use one of ingress" in refusal["message"]) == ("False", True)
        assert "has no absent" in site.await_condition("blind", "AbleToWake", "SourceUnreadable")["message"]
        for name in ("first", "restarted"):
            site.await_replicas("deployment", name, 0)
            site.delete("pod", f"{name}-0")
            assert site.await_condition(name, "Ready", "Idle")["status"] == "True"
            site.await_condition(name, "AbleToWake", "NoRequestYet")

        gateway.set("elsewhere", "restarted", 1)
        gateway.set("default", "first", 1)
        site.await_replicas("deployment", "first", 1)
        site.await_condition("first", "AbleToWake", "RequestsCounted")
        site.await_ticks(2)
        assert site.replicas("restarted") == 0

    gateway.set("default", "restarted", 1)
    prometheus = client.Prometheus(SignalSettings(prometheus_url=gateway.url))
    long_ago = 'gateway_requests_total{exported_namespace="default",service="restarted"} offset 3s'
    wait_for(lambda: prometheus.query(long_ago), "the request to be older than a query's window", timeout_s=60)
    with site.operator():
        site.await_replicas("deployment", "restarted", 1)
        for name in ("mistyped", "unknown", "blind"):
            wait_for(
                lambda name=name: site.status(name)["lastDecision"]["reason"] == "NoWakeSignal", name, timeout_s=60
            )
        site.await_ticks(12)
        assert [site.get("deployment", name)["metadata"]["generation"] for name in TARGETS] == [3, 3, 1, 1, 1]
