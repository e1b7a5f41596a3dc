"""Whether an HPA or KEDA sets the count to exactly the one that a Publish policy gives, and holds it in an outage."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.kube.client import PolicyRef
from warmline.kube.follower import GAUGE
from warmline.kube.incumbents import Incumbent, Kind
from warmline.kube.managed import as_argument
from warmline.kube.transport import Body
from warmline.prometheus.client import PrometheusError
from warmline.tools.doctor.findings import Subject, first_fault
from warmline.tools.doctor.reports import Report, check_condition
from warmline.tools.doctor.source import Source
from warmline.tools.gauge import gauge_query
from warmline.tools.validate.check import Check

# What is wrong, and the fix.
Flaw = tuple[str, str]

_BY = r"(?:by\s*\([\w\s,]*\))?"
_PLAIN_MAX = re.compile(
    rf'\s*max\s*{_BY}\s*\(\s*{GAUGE}\s*\{{(?:[\w\s,=!~]|"(?:[^"\\]|\\.)*"|\'[^\']*\')*\}}\s*\)\s*{_BY}\s*'
)
# The HPA's defaults, and then KEDA's.
_WINDOWS_S = {"scaleUp": 0, "scaleDown": 300}
_RATES: dict[str, list[Body]] = {
    "scaleUp": [{"type": "Pods", "value": 4}, {"type": "Percent", "value": 100}],
    "scaleDown": [{"type": "Percent", "value": 100}],
}
_KEDA_COOLDOWN_S, _LONGEST_COOLDOWN_S = 300, 60


def check_following(
    subject: Subject,
    spec: Spec,
    report: Report,
    source: Source | None,
    incumbents: Sequence[Incumbent],
    unlisted: Sequence[Kind],
) -> list[Check]:
    followers = [each for each in incumbents if each.kind != "InferenceAutoscaler"]
    gauge = _check_gauge(subject, report, source, followers)
    follower = check_follower(subject, spec, report.policy.ref, followers, unlisted)
    said = report.condition(ConditionType.COUNT_FOLLOWED)
    return [gauge, follower, check_condition(subject, "followed", said, first_fault(follower, gauge))]


def check_follower(
    subject: Subject, spec: Spec, policy: PolicyRef, followers: Sequence[Incumbent], unlisted: Sequence[Kind]
) -> Check:
    names = " and ".join(f"the {each.kind} {each.name}" for each in followers)
    if not followers and "HorizontalPodAutoscaler" in unlisted:
        return subject.unknown("follower", "HorizontalPodAutoscalers could not be listed")
    if not followers:
        command = f"warmline init {as_argument(spec.scale_target_ref)} -n {policy.namespace} --follower keda"
        fix = f"apply the ScaledObject from `{command}`, or the HPA from `--follower hpa`; or set mode: Active"
        return subject.fault("follower", "no HPA or ScaledObject scales the target, so its count never changes", fix)
    if followers[1:]:
        return subject.fault("follower", f"{names} scale the same target", "delete all but one")
    if followers[0].body is None:
        return subject.unknown("follower", f"{names} could not be read")
    if flaws := list(_flaws(followers[0], followers[0].body, spec, policy)):
        causes, fixes = zip(*flaws, strict=True)
        return subject.fault("follower", f"{names}: {'; '.join(causes)}", "; ".join(fixes))
    return subject.ok("follower", f"{names} is set to follow the published count, and to hold the count without it")


def _flaws(follower: Incumbent, body: Body, spec: Spec, policy: PolicyRef) -> Iterator[Flaw]:
    own, least, most = body["spec"], spec.min_warm_replicas, spec.max_replicas
    if follower.kind == "ScaledObject":
        yield from _trigger_flaws(follower.triggers, policy)
        yield from _keda_flaws(body, least, most)
        own = (own.get("advanced") or {}).get("horizontalPodAutoscalerConfig") or {}
    else:
        yield from _metric_flaws(own.get("metrics") or (), policy)
        if not least:
            yield "a plain HPA cannot scale up from zero", "use KEDA, or set minWarmReplicas: 1"
            least = 1
    if (follower.min_replicas, follower.max_replicas) != (least, most):
        bounds = f"its bounds are {follower.min_replicas} to {follower.max_replicas}"
        yield f"{bounds}, unlike the policy's", f"set them to {least} and {most}"
    for way, usual_s in _WINDOWS_S.items():
        rules = (own.get("behavior") or {}).get(way) or {}
        if window_s := rules.get("stabilizationWindowSeconds", usual_s):
            yield f"{way} waits {window_s}s", f"set behavior.{way}.stabilizationWindowSeconds: 0"
        if not _is_wide(way, rules, max(1, least), most):
            wide = f"{{type: Pods, value: {most}, periodSeconds: 15}}"
            yield f"{way} limits the size of a step", f"give behavior.{way} only the policy {wide}, and no selectPolicy"


def _is_wide(way: str, rules: Body, least: int, most: int) -> bool:
    """Whether one step may go from one bound to the other."""
    start = least if way == "scaleUp" else most
    steps = [
        each["value"] if each["type"] == "Pods" else math.ceil(start * each["value"] / 100)
        for each in rules.get("policies") or _RATES[way]
    ]
    choice = rules.get("selectPolicy")
    return bool((0 if choice == "Disabled" else min(steps) if choice == "Min" else max(steps)) >= most - least)


def _metric_flaws(metrics: Sequence[Body], policy: PolicyRef) -> Iterator[Flaw]:
    own = [each["external"] for each in metrics if each.get("external", {}).get("metric", {}).get("name") == GAUGE]
    if not own:
        yield f"it does not read {GAUGE}", "replace it with the one from `warmline init --follower hpa`"
        return
    if metrics[1:]:
        yield "it has other metrics, and the highest wins", "remove them"
    labels = (own[0]["metric"].get("selector") or {}).get("matchLabels") or {}
    # An adapter adds the HPA's own namespace.
    if (labels.get("namespace", policy.namespace), labels.get("policy")) != (policy.namespace, policy.name):
        yield "it does not select this policy's series", f"select namespace: {policy.namespace}, policy: {policy.name}"
    yield from _target_flaws(own[0]["target"]["type"], own[0]["target"].get("averageValue"), "type", "averageValue")


def _trigger_flaws(triggers: Sequence[Body], policy: PolicyRef) -> Iterator[Flaw]:
    if (own := _own_trigger(triggers)) is None:
        yield f"it does not read {GAUGE}", "replace it with the one from `warmline init --follower keda`"
        return
    if triggers[1:]:
        yield "it has other triggers, and the highest wins", "remove them"
    metadata, fix = own["metadata"], f"use the query {gauge_query(policy.namespace, policy.name, {})}"
    labels = dict(re.findall(r"""(namespace|policy)\s*=\s*["']([^"']*)""", metadata["query"]))
    if not _PLAIN_MAX.fullmatch(metadata["query"]):
        yield "its query is not max() of the gauge alone, so two series or none may give a wrong count", fix
    elif labels != {"namespace": policy.namespace, "policy": policy.name}:
        yield "its query does not select this policy's series", fix
    yield from _target_flaws(
        own.get("metricType", "AverageValue"), metadata.get("threshold"), "metricType", "threshold"
    )
    if str(metadata.get("ignoreNullValues")).lower() != "false":
        yield "it reads a missing gauge as 0, so an outage of Warmline scales down", 'set ignoreNullValues: "false"'
    if _number(metadata.get("activationThreshold")) >= 1:
        yield "a count of 1 does not wake it", "remove activationThreshold"


def _target_flaws(kind: str, value: Any, kind_field: str, value_field: str) -> Iterator[Flaw]:
    fix = f'set {kind_field}: AverageValue and {value_field}: "1"'
    if kind != "AverageValue":
        yield f"its {kind_field} is {kind}, which multiplies the count by the Ready pods", fix
    elif _number(value) != 1:
        yield f"it divides the count by {value}", fix


def _keda_flaws(body: Body, least: int, most: int) -> Iterator[Flaw]:
    own, fallback = body["spec"], body["spec"].get("fallback") or {}
    holds = fallback.get("behavior") in ("currentReplicas", "currentReplicasIfHigher")
    if fallback and not holds and fallback.get("replicas", 0) < most:
        yield "its fallback can lower the count in an outage of Warmline", "remove fallback"
    if (own.get("advanced") or {}).get("scalingModifiers"):
        yield "scalingModifiers change the count", "remove them"
    if not least and (cooldown_s := own.get("cooldownPeriod", _KEDA_COOLDOWN_S)) > _LONGEST_COOLDOWN_S:
        yield f"it waits {cooldown_s}s before zero", "set cooldownPeriod: 10"
    for name, value in (body["metadata"].get("annotations") or {}).items():
        if name.startswith("autoscaling.keda.sh/paused") and value != "false":
            yield "it is paused", f"remove the annotation {name}"


def _own_trigger(triggers: Sequence[Body]) -> Body | None:
    return next((each for each in triggers if GAUGE in str((each.get("metadata") or {}).get("query"))), None)


def _number(text: Any) -> float:
    try:
        return float(str(text))
    except ValueError:
        return math.nan


def _check_gauge(subject: Subject, report: Report, source: Source | None, followers: Sequence[Incumbent]) -> Check:
    if source is None:
        fix = "give --prometheus-url or --prometheus-service"
        return subject.unknown("gauge", "this command cannot reach Prometheus", fix)
    policy, matchers = report.policy.ref, source.settings.prometheus_matchers
    query = gauge_query(policy.namespace, policy.name, matchers)
    # KEDA's own query is the one that has to match. Any other form of it is not run.
    trigger = _own_trigger([trigger for each in followers for trigger in each.triggers])
    if trigger and _PLAIN_MAX.fullmatch(trigger["metadata"]["query"]):
        query = trigger["metadata"]["query"]
    try:
        if found := source.prometheus.query(query):
            return subject.ok("gauge", f"Prometheus has the published count, {found[0].value:g}")
        is_renamed = source.prometheus.query(gauge_query(policy.namespace, policy.name, matchers, "exported_namespace"))
    except PrometheusError as error:
        return subject.unknown("gauge", f"a query from here failed: {error}")
    if not report.is_current or report.policy.status.published_replicas is None:
        return subject.unknown("gauge", "the operator publishes no count now")
    fix = "have Prometheus scrape the operator (the chart's serviceMonitor.enabled), or wait for its next scrape"
    if is_renamed:
        fix = "the scrape renames namespace to exported_namespace; set honor_labels: true in the operator's scrape job"
    return subject.fault("gauge", f"Prometheus has nothing for {query}", fix)
