"""Doctor's verdicts and fixes, on statuses that the real decision made."""

from types import SimpleNamespace

import pytest

from tests.core.builders import Story
from tests.core.test_zero import asleep
from tests.tools.explain.told import Told
from warmline.api.reasons import ConditionType
from warmline.api.status import Status
from warmline.cli.cluster import ClusterFlags
from warmline.controller.outcome import Finding
from warmline.controller.policy import Policy
from warmline.kube.client import PolicyRef
from warmline.kube.incumbents import Incumbent
from warmline.kube.installation import Operator
from warmline.prometheus.settings import SignalSettings
from warmline.tools.doctor.findings import Subject, answer_of
from warmline.tools.doctor.installation import check_absence
from warmline.tools.doctor.reports import Report, check_slo, check_status
from warmline.tools.doctor.source import Source, check_prometheus, with_labels_of
from warmline.tools.doctor.workload import check_autoscalers, check_target, read_target
from warmline.tools.report.text import as_text

SUBJECT = Subject("policy shop/detector")


def report_of(told):
    policy = Policy(PolicyRef("shop", "detector", "u"), 1, told.story.spec, Status.model_validate(told.status))
    return Report(policy, told.story.now_s)


def operator_with(**settings):
    return Operator("warmline", "warmline", None, "warmline", (), settings, 2, 2, "")


@pytest.mark.parametrize(("mode", "verdict"), [("Shadow", "ok"), ("Active", "fault")])
def test_a_target_that_another_has_set_to_zero_is_no_fault_of_a_shadow(mode, verdict):
    told = Told(Story(0, mode=mode))
    told.story.see([])
    assert check_status(SUBJECT, report_of(told), None, is_explained=False).verdict == verdict


def test_an_ailing_workload_is_no_fault_of_the_chain_but_is_pointed_to():
    told = Told(Story(4))
    told.findings[ConditionType.WITHIN_BUDGET] = Finding("False", "DemandCut", "the GPUBudget gpus gives 2")
    told.story.run(3, 52)
    check = check_status(SUBJECT, report_of(told), None, is_explained=False)
    assert (check.verdict, "warns of DemandCut" in check.measured) == ("ok", True)


def test_a_target_that_wakes_has_no_fault_until_its_start_is_overdue():
    scale = SimpleNamespace(path="/apis/apps/v1/namespaces/shop/deployments/detector/scale", selector="a=b", replicas=1)
    kube = SimpleNamespace(get_scale=lambda *_: scale, list_pods=lambda *_: [])
    told = Told(story := asleep())
    target = read_target(kube, SUBJECT, "shop", story.spec)
    story.call()
    story.rest(1)
    story.start(3)
    assert check_target(SUBJECT, target, report_of(told)).verdict == "unknown"
    story.start(100)
    assert check_target(SUBJECT, target, report_of(told)).verdict == "fault"


@pytest.mark.parametrize(
    ("hpa", "kind", "restores_count", "command", "warns"),
    [
        ("keda-hpa-by-hand", "HorizontalPodAutoscaler", False, "hpa -n shop keda-hpa-by-hand", False),
        ("renamed", "ScaledObject", False, "scaledobject -n shop old", False),
        ("keda-hpa-old", "ScaledObject", True, "scaledobject -n shop old", True),
        ("keda-hpa-old", "ScaledObject", None, "scaledobject -n shop old", True),
    ],
)
def test_the_fix_for_a_rival_removes_what_owns_it_and_keeps_the_count(hpa, kind, restores_count, command, warns):
    told = Told(story := Story(2))
    told.findings[ConditionType.SOLE_WRITER] = Finding("False", "HorizontalPodAutoscaler", f"{hpa} scales it")
    story.run(1, 20)
    old = Incumbent(kind, "old" if kind == "ScaledObject" else hpa, 1, 4, restores_count=restores_count)
    fix = check_autoscalers(SUBJECT, story.spec, report_of(told), lambda: [old], None).cause
    assert f"`kubectl delete {command}`" in fix
    assert ("restoreToOriginalReplicaCount" in fix) == warns


@pytest.mark.parametrize(("mode", "verdict"), [("Shadow", "ok"), ("Active", "fault"), ("Publish", "fault")])
def test_another_policy_is_a_fault_where_this_one_is_to_set_the_count(mode, verdict):
    told = Told(story := Story(2, mode=mode))
    assert check_autoscalers(SUBJECT, story.spec, report_of(told), list, None).verdict == "unknown"
    told.findings[ConditionType.SOLE_WRITER] = Finding("False", "OtherPolicy", "the policy old scales it; keep one")
    story.run(1, 20)
    assert check_autoscalers(SUBJECT, story.spec, report_of(told), list, None).verdict == verdict


@pytest.mark.parametrize(("later_s", "verdict"), [(300, "ok"), (400, "fault")])
def test_a_status_is_a_fault_when_explain_calls_it_stale(later_s, verdict):
    told = Told(story := Story(4))
    story.run(3, 52)
    report = Report(report_of(told).policy, story.now_s + later_s)
    assert check_status(SUBJECT, report, None, is_explained=False).verdict == verdict
    assert (told.figures(later_s)["freshness"] == "stale") == (verdict == "fault")


def test_a_models_name_cannot_forge_a_line():
    text = as_text(answer_of([SUBJECT.fault("model", "no a\x1b[2J", "They report: b\nVerdict: ok")], "shop"))
    assert [line for line in text.splitlines() if line.startswith("Verdict")] == ["Verdict: fault in model"]
    assert "\x1b" not in text


def test_a_fixs_command_names_the_cluster_that_was_checked():
    check = SUBJECT.fault("autoscalers", "a rival", "run `kubectl delete hpa old`")
    for flags, command in ((ClusterFlags(), "kubectl"), (ClusterFlags(context="eu 1"), "kubectl '--context=eu 1'")):
        [shown] = answer_of([check], "shop", flags.again()).figures["checks"]
        assert shown["cause"] == f"run `{command} delete hpa old`"


def test_with_many_policies_the_passes_are_counted():
    checks = [Subject(f"policy shop/{name}").ok("target", "it is fine") for name in "abcd"]
    checks.append(Subject("policy shop/d").fault("model", "no such model", "check server.model"))
    assert as_text(answer_of(checks, "shop")).split("\n\n")[2:] == [
        "policy shop/c: 1 of 1 checks ok",
        "policy shop/d: 1 of 2 checks ok\n  FAULT  model  no such model\n                Fix: check server.model",
        "Policies with a fault: shop/d",
        "Verdict: fault in model",
    ]


def test_the_operators_labels_are_used_though_its_address_is_in_a_secret():
    operator = operator_with(
        PROMETHEUS_URL=None, POD_LABEL="pod_name", NAMESPACE_LABEL="ns", PROMETHEUS_MATCHERS='{"cluster": "eu-1"}'
    )
    named = Source(None, SignalSettings(prometheus_url="http://localhost", namespace_label="mine"), is_operators=False)
    settings = with_labels_of(operator, named).settings
    assert (settings.namespace_label, settings.pod_label) == ("mine", "pod_name")
    assert settings.prometheus_matchers == {"cluster": "eu-1"}


@pytest.mark.parametrize(
    ("text", "lease"), [("ops/warm-line.1", ("ops", "warm-line.1")), ("../x", None), ("a?b/x", None), ("/x", None)]
)
def test_only_names_go_into_the_leases_path(text, lease):
    assert operator_with(LEASE=text).lease == lease


def test_the_stores_delay_is_shown():
    told = Told(Story(4))
    told.story.run(3, 52)
    report = report_of(told)
    assert "late" not in check_prometheus(None, SUBJECT, None, [report])[0].measured
    status = told.status | {"coldStart": told.status["coldStart"] | {"storeDelay": "46s"}}
    report = report_of(SimpleNamespace(story=told.story, status=status))
    assert "up to 46s late" in check_prometheus(None, SUBJECT, None, [report])[0].measured


def test_a_missed_slo_is_a_fault_with_its_cause_and_fix():
    told = Told(Story(2, maxReplicas=2))
    told.story.run(10, 5)
    assert check_slo(SUBJECT, report_of(told)).verdict == "ok"
    told.story.run(10, 52, mean_queue_s=3, mean_latency_s=3.8, pending=50)
    check = check_slo(SUBJECT, report_of(told))
    assert (check.verdict, check.cause.split()[0]) == ("fault", "Raise")
    assert "(AtMaximum)" in check.measured
    assert "maxReplicas is 2" in check.measured


def test_an_operator_that_is_gone_does_not_pass_on_its_last_status():
    told = Told(Story(2))
    told.story.run(3, 5)
    assert check_absence("shop", [told.policy()], [], saw_all=True).verdict == "fault"
    unseen = [SUBJECT.ok("target", "it is there"), check_absence("shop", [], [], saw_all=False)]
    assert answer_of(unseen, "shop").figures["verdict"] == "unknown"
    assert answer_of([*unseen, SUBJECT.ok("status", "it is recent")], "shop").figures["verdict"] == "ok"
