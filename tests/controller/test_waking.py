"""Wake sources with canned answers. Their query meets a real Prometheus in e2e/."""

import threading
from dataclasses import replace

import pytest

from tests.controller.rig import Rig
from tests.core.builders import policy
from warmline.api.status import Status
from warmline.controller.policy import Policy
from warmline.controller.settings import Settings
from warmline.controller.tick.restored import Restored
from warmline.controller.tick.waking import Waking
from warmline.kube.client import PolicyRef
from warmline.prometheus.client import PrometheusError, Series

SOURCE = {"metric": "hits", "namespaceLabel": "ns", "serviceLabel": "svc"}
SCRAPED = Series({"warmline_part": "scraped"}, 1, 0)


class Gateway:
    def __init__(self, **settings):
        self.now_s, self.queries, self.answer = 1000.0, [], lambda: [SCRAPED]
        sources = dict.fromkeys(("edge", "mesh", "unused"), SOURCE)
        settings = Settings(prometheus_url="http://127.0.0.1:1", wake_sources=sources, **settings)
        self.waking = Waking(settings, self, lambda: self.now_s)

    def query(self, promql, _):
        self.queries.append(promql)
        return self.answer()

    def tick(self, *policies):
        self.now_s += 15
        for read in self.waking.due_reads(policies):
            read()
        return self.waking.reading(policies[0], policies[0].spec, Restored.from_status(policies[0]), None)


def fields(source="edge"):
    return {"minWarmReplicas": 0, "wake": {"source": source, "service": "detector"}}


def sleeper(namespace="ml", source="edge"):
    return Policy(PolicyRef(namespace, "detector", "uid"), 1, policy(**fields(source)), Status())


def requests(count, namespace="ml", service="detector", part="requests"):
    return Series({"ns": namespace, "svc": service, "warmline_part": part}, count, 0)


def rig_with(gateway):
    rig = Rig()
    rig.loop._waking = gateway.waking
    return rig


def test_a_source_in_use_costs_one_query_a_tick_however_many_slots_and_policies():
    gateway = Gateway()
    rig = rig_with(gateway)
    rig.add("warm", **fields("unused") | {"minWarmReplicas": 1})
    for number in range(24):
        rig.add(f"model-{number}", f"team-{number // 2}", **fields(("edge", "mesh")[number % 2]))
    rig.tick()
    assert len(gateway.queries) == 2
    assert all("team-0|team-1|team-10" in query for query in gateway.queries)


def test_a_source_that_hangs_holds_up_no_policy_and_is_not_asked_again():
    gateway, release = Gateway(), threading.Event()
    gateway.answer = lambda: release.wait(60) and []
    rig = rig_with(gateway)
    rig.add("sleeper", **fields())
    try:
        rig.tick()
        rig.tick()
        assert ("sleeper" in rig.statuses, len(gateway.queries)) == (True, 1)
    finally:
        release.set()


def test_a_policy_learns_only_of_its_own_namespace():
    gateway = Gateway()
    gateway.answer = lambda: [SCRAPED, requests(60, "rival"), requests(0, "rival", "secret"), requests(0, "ml", "mine")]
    reading = gateway.tick(sleeper(), sleeper("rival"))
    assert (reading.last_request_s, reading.other_services) == (None, ("mine",))
    assert gateway.tick(sleeper("rival")).requests_per_s == 1


def test_a_service_that_has_never_had_a_series_may_not_go_to_zero():
    gateway = Gateway()
    gateway.answer = lambda: [SCRAPED, requests(0, service="detectr")]
    fault = gateway.tick(sleeper()).fault
    assert (fault.cause, fault.is_lasting, fault.message.endswith("for: detectr")) == ("ServiceNotSeen", True, True)
    gateway.answer = lambda: [SCRAPED, requests(0)]
    reading = gateway.tick(sleeper())
    assert (reading.fault, reading.confirmed) == (None, "edge/detector")


def test_a_name_once_seen_outlasts_a_restart_of_the_gateway_and_the_operator_but_not_an_edit():
    stored = Status(confirmed_wake="edge/detector")
    assert Gateway().tick(replace(sleeper(), status=stored)).fault is None
    assert Gateway().tick(replace(sleeper(source="mesh"), status=stored)).fault.cause == "ServiceNotSeen"


def test_a_policy_with_no_source_keeps_its_replica_where_no_activator_is_installed():
    rig = Rig("detector", minWarmReplicas=0, wake={"service": "detector"})
    rig.replicas = 0
    rig.tick()
    assert (rig.writes, rig.condition("detector", "AbleToWake")) == (
        [("detector", 1)],
        ("False", "ActivatorNotInstalled"),
    )


def test_a_request_is_remembered_when_the_gateway_forgets_its_series():
    gateway = Gateway()
    gateway.answer = lambda: [SCRAPED, requests(1)]
    asked_at_s = gateway.tick(sleeper()).last_request_s
    gateway.answer = lambda: [SCRAPED]
    reading = gateway.tick(sleeper())
    assert (reading.last_request_s, reading.requests_per_s, reading.fault) == (asked_at_s, 0, None)
    assert asked_at_s == 1015


def test_it_looks_back_only_at_first_after_a_gap_and_for_a_new_namespace():
    gateway = Gateway(prometheus_matchers={"cluster": "west"})
    for gap_s, namespaces in [(0, "a"), (0, "a"), (0, "ab"), (0, "ab"), (60, "ab")]:
        gateway.now_s += gap_s
        gateway.tick(*map(sleeper, namespaces))
    assert ["max_over_time" in query for query in gateway.queries] == [True, False, True, False, True]
    assert gateway.queries[0].count("{") == gateway.queries[0].count('cluster="west"')


@pytest.mark.parametrize(
    ("error", "words"),
    [(PrometheusError("HTTP 500"), "HTTP 500"), (KeyError(), "operator's log"), (None, "give it a heartbeatMetric")],
)
def test_a_source_that_cannot_be_read_says_why_and_recovers(error, words):
    def fail():
        if error is not None:
            raise error
        return []

    gateway = Gateway()
    assert gateway.waking.reading(sleeper(), sleeper().spec, Restored(), None).fault.cause == "NotReadYet"
    gateway.answer = fail
    cause, message = gateway.tick(sleeper()).fault
    assert (cause, words in message) == ("SourceUnreadable", True)
    gateway.answer = lambda: [SCRAPED, requests(0)]
    assert gateway.tick(sleeper()).fault is None
    gateway.now_s += 60
    assert "too slowly" in gateway.waking.reading(sleeper(), sleeper().spec, Restored(), None).fault.message


def test_requests_that_were_not_counted_are_known_from_status_until_an_edit_or_a_count():
    condition = {"type": "AbleToWake", "status": "False", "reason": "RequestsNotCounted", "message": "none"}
    condition |= {"observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z"}
    status = {"observedGeneration": 1, "conditions": [condition], "lastScaleTime": "1970-01-01T00:01:00Z"}
    gateway, stored = Gateway(), replace(sleeper(), status=Status.model_validate(status))
    assert gateway.tick(stored).fault.cause == "RequestsNotCounted"
    assert gateway.tick(replace(stored, generation=2)).fault.cause == "ServiceNotSeen"
    gateway.answer = lambda: [SCRAPED, requests(1)]
    reading = gateway.tick(stored)
    assert (reading.fault, reading.scaled_at_s) == (None, 60)
