"""One tenant can neither reach nor stall another, and none sees the operator's credentials."""

import base64
import json
import secrets

import pytest

from e2e.integration.faults.load import LIGHT, OVERLOAD
from e2e.testbed.api_client import ApiError

# Over twice the operator's time slots, so that the tenant at fault shares a query with others.
TENANTS = 17


def test_no_string_reaches_another_namespaces_series_or_target(rig):
    tenant, other = rig.tenant(), rig.tenant()
    other.workload("app", [OVERLOAD])
    other.workload("theirs", [OVERLOAD])
    other.load.set(other.namespace, "app-0", OVERLOAD, model="their-model")
    # The same workload, pod and model names, in a namespace that the same operator reads.
    other.policy("app", mode="Shadow")
    tenant.workload("app", [LIGHT])
    tenant.policy("app")
    models = [
        "their-model",
        ".*",
        f'detector"}} or {{namespace="{other.namespace}',
        f'detector",namespace=~"{other.namespace}|',
        f"../{other.namespace}/detector\\",
    ]
    for index, model in enumerate(models):
        tenant.policy(f"model-{index}", target="app", model=model, mode="Shadow")
    tenant.policy("by-name", target="theirs")
    path = f"../../{other.namespace}/deployments/theirs"
    for field, text in (
        ("name", path),
        ("name", path.replace("/", "%2F")),
        ("kind", path),
        ("apiVersion", f"apps/v1/{path}"),
    ):
        with pytest.raises(ApiError, match=f"422 .*scaleTargetRef.{field}"):
            tenant.policy("by-path", scaleTargetRef={"kind": "Deployment", "name": "theirs", field: text})
    operator = rig.operator()

    other.await_status("app", lambda status: status["desiredReplicas"] > 1, "the other tenant's load to be seen")
    tenant.await_condition("by-name", "AbleToScale", "TargetNotFound")
    for index in range(len(models)):
        message = tenant.await_condition(f"model-{index}", "ScalingActive", "UnknownModel")["message"]
        assert "their-model" not in message.partition("They report:")[2]
    demand = tenant.await_status("app", lambda status: status["lastDecision"]["demandItemsPerSecond"], "its own load")
    assert demand["lastDecision"]["demandItemsPerSecond"] == pytest.approx(LIGHT, rel=0.5)
    assert operator.writes("/scale") == []
    assert not [request for request in operator.api.requests if f"{other.namespace}/deployments/theirs" in request.path]


def test_a_huge_series_count_or_a_broken_policy_stalls_no_other_tenant(rig):
    rig.use_own_prometheus(flags=["--query.max-samples=1500"])
    huge, broken, *others = (rig.tenant() for _ in range(TENANTS))
    for tenant in (huge, *others):
        tenant.workload("app", [OVERLOAD])
        tenant.policy("app", maxReplicas=2)
    for index in range(250):
        huge.load.set(huge.namespace, "app-0", LIGHT, model=f"model-{index}")
    broken.policy("absent")
    broken.policy("unknown-kind", scaleTargetRef={"apiVersion": "absent.example.com/v1", "kind": "Thing", "name": "a"})
    broken.workload("hung", [OVERLOAD])
    broken.policy("hung")
    operator = rig.start(rig.arguments(), rig.token)
    operator.api.tamper = lambda request: operator.api.hang(request) if "/hung/scale" in request.path else None

    assert "422" in huge.await_condition("app", "ScalingActive", "PrometheusUnavailable")["message"]
    for tenant in others:
        tenant.await_replicas("deployment", "app", 2)
    broken.await_condition("absent", "AbleToScale", "TargetNotFound")
    assert (huge.replicas("app"), broken.replicas("hung")) == (1, 1)


@pytest.mark.parametrize("scheme", ["basic", "bearer"])
def test_credentials_never_show_even_when_prometheus_echoes_them(rig, scheme):
    tenant = rig.tenant()
    tenant.workload("app", [OVERLOAD])
    tenant.policy("app")
    secret, key, file = secrets.token_hex(12), secrets.token_hex(12), rig.folder / "secret"
    file.write_text(secret)
    flags = [f"--prometheus-bearer-token-file={file}"]
    sent = secret
    if scheme == "basic":
        flags = ["--prometheus-username=me", f"--prometheus-password-file={file}"]
        sent = base64.b64encode(f"me:{secret}".encode()).decode()
    echo = f"refused {secret} {sent} {key}"
    answers = [
        (401, {"status": "error", "error": echo}),
        (422, {"status": "error", "errorType": echo, "error": echo}),
        (200, {"status": "error", "error": echo}),
        (200, {"status": "success", "warnings": [echo], "data": {"result": []}}),
        (200, {"status": "success", "data": {"result": [{"metric": {}, "value": [0, echo], "values": [[0, echo]]}]}}),
    ]
    operator = rig.operator(
        *flags, f"--prometheus-header=X-Key={key}", "--log-level=debug", tamper=lambda _: answers[0]
    )
    assert "credentials" in tenant.await_condition("app", "ScalingActive", "PrometheusUnavailable")["message"]
    shown = []
    for answer in [*answers, None]:
        operator.prometheus.tamper = lambda _, answer=answer: answer
        operator.await_ticks(3)
        shown.append(operator.http("/metrics").text)
    tenant.await_above("app", 1)
    operator.api.tamper = lambda request: (401, {"kind": "Status"}) if request.path.endswith("/scale") else None
    tenant.await_condition("app", "AbleToScale", "FailedGetScale")
    shown += [operator.http(path).text for path in ("/metrics", "/healthz", "/readyz")]
    operator.stop()

    # Every status and event, as it was sent.
    shown += [write.body.decode() for write in operator.writes()] + [operator.log.read_text()]
    assert operator.writes("/status") and operator.writes("/events") and "DEBUG" in shown[-1]
    received = json.dumps([operator.prometheus.requests[-1].headers, operator.api.requests[-1].headers])
    assert all(credential in received for credential in (sent, key, rig.token))
    assert not [text for text in shown for credential in (secret, sent, key, rig.token) if credential in text]
