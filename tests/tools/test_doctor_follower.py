"""Each setting that keeps a follower from the published count is named, and only it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.core.builders import Story
from tests.tools.explain.told import Told
from tests.tools.test_doctor_verdicts import SUBJECT, report_of
from warmline.api.reasons import ConditionType
from warmline.controller.outcome import Finding
from warmline.kube.client import PolicyRef
from warmline.kube.follower import GAUGE, Follower, hpa_manifest, scaled_object_manifest
from warmline.kube.incumbents import Incumbent, _read
from warmline.prometheus.settings import SignalSettings
from warmline.tools.doctor.follower import check_follower, check_following
from warmline.tools.doctor.reports import check_wake
from warmline.tools.doctor.source import Source
from warmline.tools.gauge import gauge_query

SPEC = Story(2, maxReplicas=20).spec
FOLLOWER = Follower("shop", "own", "detector", SPEC.scale_target_ref, 1, 20)
QUERY = gauge_query("shop", "detector", {})
TRIGGER, METRIC = "triggers.0.metadata", "metrics.0.external"


def follower_with(tool, path=None, value=None, least=1):
    follower = replace(FOLLOWER, min_replicas=least)
    body = hpa_manifest(FOLLOWER) if tool == "hpa" else scaled_object_manifest(follower, "http://prometheus", QUERY)
    if path:
        *keys, last = (int(key) if key.isdigit() else key for key in path.split("."))
        place = body["spec"]
        for key in keys:
            place = place[key]
        if value is None:
            del place[last]
        elif isinstance(place, list):
            place.append(value)
        else:
            place[last] = value
    return _read(body["kind"], body)


def judge(*followers, least=1, unlisted=()):
    spec = SPEC.model_copy(update={"min_warm_replicas": least})
    return check_follower(SUBJECT, spec, PolicyRef("shop", "detector", "u"), followers, unlisted)


@pytest.mark.parametrize(
    ("tool", "path", "value", "flaw"),
    [
        ("hpa", f"{METRIC}.target", {"type": "Value", "value": "1"}, "multiplies"),
        ("hpa", f"{METRIC}.target.averageValue", "2", "divides"),
        ("hpa", f"{METRIC}.metric.selector", None, "does not select"),
        ("hpa", "metrics.1", {"type": "Resource"}, "other metrics"),
        ("hpa", "behavior.scaleDown", None, "scaleDown waits 300s"),
        ("hpa", "behavior.scaleUp", None, "scaleUp limits"),
        ("hpa", "behavior.scaleDown.selectPolicy", "Disabled", "scaleDown limits"),
        ("hpa", "behavior.scaleDown.policies.0.value", 50, "scaleDown limits"),
        ("hpa", "maxReplicas", 10, "bounds are 1 to 10"),
        ("keda", "triggers.0.metricType", "Value", "multiplies"),
        ("keda", f"{TRIGGER}.ignoreNullValues", None, "missing gauge as 0"),
        ("keda", f"{TRIGGER}.query", QUERY.replace("max", "sum"), "not max()"),
        ("keda", f"{TRIGGER}.query", f"{QUERY} or vector(0)", "not max()"),
        ("keda", f"{TRIGGER}.query", QUERY.replace("detector", "other"), "does not select"),
        ("keda", f"{TRIGGER}.query", "max(warmline_desired_replicas)", f"does not read {GAUGE}"),
        ("keda", f"{TRIGGER}.threshold", "many", "divides"),
        ("keda", "triggers.1", {"type": "cron"}, "other triggers"),
        ("keda", "fallback", {"replicas": 3}, "fallback can lower"),
        ("keda", "minReplicaCount", None, "bounds are 0 to 20"),
    ],
)
def test_a_wrong_setting_is_named_alone(tool, path, value, flaw):
    check = judge(follower_with(tool, path, value))
    assert (check.verdict, flaw in check.measured, ";" in check.measured) == ("fault", True, False), check


@pytest.mark.parametrize(
    ("tool", "path", "value"),
    [
        ("keda", f"{TRIGGER}.threshold", "1.0"),
        ("hpa", "behavior.scaleUp.policies.0.value", 19),
        ("keda", "triggers.0.metricType", None),
        ("keda", "fallback", {"replicas": 3, "behavior": "currentReplicasIfHigher"}),
        ("keda", f"{TRIGGER}.query", f"max by (policy) ({GAUGE}{{exported_namespace='shop', policy='detector'}})\n"),
    ],
)
def test_a_setting_with_the_same_effect_passes(tool, path, value):
    assert judge(follower_with(tool, path, value)).verdict == "ok"


def test_zero_needs_keda_with_a_short_cooldown():
    assert judge(follower_with("keda", least=0), least=0).verdict == "ok"
    assert "300s before zero" in judge(follower_with("keda", "cooldownPeriod", least=0), least=0).measured
    assert judge(follower_with("hpa"), least=0).cause == "use KEDA, or set minWarmReplicas: 1"


def test_two_followers_are_a_fault_and_one_that_cannot_be_read_is_not():
    assert judge(follower_with("hpa"), follower_with("keda")).verdict == "fault"
    assert judge(unlisted=["HorizontalPodAutoscaler"]).verdict == "unknown"
    assert judge(Incumbent("ScaledObject", "unseen", 1, 20)).verdict == "unknown"


def test_a_matchers_value_stays_text():
    assert gauge_query("a", "b", {"c": '"} or x{'}) == f'max({GAUGE}{{c="\\"}} or x{{",namespace="a",policy="b"}})'


def told_with(kind, finding, **status):
    told = Told(Story(2, maxReplicas=20))
    told.findings[kind] = finding
    told.story.run(3, 20)
    told.status |= status
    return told


@pytest.mark.parametrize(
    ("label", "verdicts", "fix"),
    [
        ("{namespace=", ["ok", "ok", "fault"], "see its events"),
        ("{exported_namespace=", ["fault", "ok", "unknown"], "honor_labels"),
        ("never", ["fault", "ok", "unknown"], "serviceMonitor.enabled"),
    ],
)
def test_a_count_that_is_not_followed_is_put_down_to_a_missing_gauge(label, verdicts, fix):
    said = Finding("False", "NotFollowed", "the count stays at 2; see its events")
    report = report_of(told_with(ConditionType.COUNT_FOLLOWED, said, publishedReplicas=3))
    store = SimpleNamespace(query=lambda text: [SimpleNamespace(value=3)] * (label in text))
    source = Source(store, SignalSettings(prometheus_url="http://prometheus"), is_operators=True)
    checks = check_following(SUBJECT, SPEC, report, source, [follower_with("hpa")], [])
    assert [check.verdict for check in checks] == verdicts
    assert fix in checks[verdicts.index("fault")].cause


def test_the_activators_fault_is_shown_by_both_and_its_waits_by_explain():
    held = {"requested": False, "heldConnections": 1, "passedOn": 40, "refused": 2, "abandoned": 3}
    said = Finding("False", "ActivatorDown", "no pod of the activator is Ready; see its pods")
    told = told_with(ConditionType.ABLE_TO_WAKE, said, activator=held | {"meanWait": "31s", "longestWait": "47s"})
    check = check_wake(SUBJECT, report_of(told), None, None)
    assert (check.verdict, check.cause) == ("fault", "see its pods")
    assert "40 passed on after a mean wait of 31s (longest 47s)" in told.text()
    assert [each["reason"] for each in told.figures()["problems"]] == ["ActivatorDown"]
    assert told.figures()["activator"]["longest_wait_s"] == 47
