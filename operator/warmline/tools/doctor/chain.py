"""Runs the checks from the CRDs down to the pods. A fault is named once, and the checks that depend on it wait."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from warmline.api.base import GROUP, PLURAL, VERSION
from warmline.api.reasons import ConditionType
from warmline.api.spec import Mode, Spec
from warmline.controller.policy import Policy, read_policy
from warmline.errors import InputError
from warmline.kube.client import KubeClient
from warmline.kube.cluster import Cluster
from warmline.kube.incumbents import read_incumbents
from warmline.kube.installation import Operator, Right, find_operators
from warmline.kube.managed import read_ownership
from warmline.kube.reading import list_all, require_namespace
from warmline.kube.transport import KubeError
from warmline.prometheus.client import PrometheusError
from warmline.prometheus.collector import Collector, Signals
from warmline.prometheus.gateway import Routed
from warmline.tools.doctor.findings import Subject, first_fault, waits_for
from warmline.tools.doctor.follower import check_following
from warmline.tools.doctor.installation import check_absence, check_crds, check_health, check_rights, find_overlap
from warmline.tools.doctor.reports import Report, check_condition, check_slo, check_status, check_wake
from warmline.tools.doctor.series import SERIES_CHECKS, SeriesChecks, check_gateway, series_by_report
from warmline.tools.doctor.source import Source, check_prometheus, with_labels_of
from warmline.tools.doctor.workload import Target, check_autoscalers, check_owner, check_target, read_target
from warmline.tools.validate.check import Check, Verdict
from warmline.wording import listed

_AT_A_TIME = 8


@dataclass(frozen=True, slots=True)
class _Installation:
    """What a policy's checks take from those before them."""

    # A fault that may keep the operator from reporting or scaling.
    fault: Check | None
    prometheus: Check
    source: Source | None


class Doctor:
    def __init__(self, cluster: Cluster, namespace: str | None, named: Source | None) -> None:
        """Without a namespace it checks them all. `named` is a Prometheus to read series from."""
        self._cluster, self._namespace, self._named = cluster, namespace, named
        self._signals = cache(_collect)

    def examine(self, name: str | None) -> list[Check]:
        """Checks the policy of this name, or all of them."""
        try:
            return self._examine(self._list_policies(), name)
        except KubeError as error:
            raise InputError(f"cannot read the policies: {error}; {error.fix('list them')}") from None

    def _examine(self, every: list[Policy], name: str | None) -> list[Check]:
        if self._namespace and not every:
            require_namespace(self._cluster.transport, self._namespace)
        likely = ["warmline", "warmline-system", *filter(None, [self._namespace])]
        operators, saw_all = find_operators(self._cluster.transport, likely)
        relevant = [each for each in operators if self._namespace is None or each.serves(self._namespace)]
        crds = check_crds(self._cluster.transport, [each.version for each in relevant])
        if crds.verdict is Verdict.FAULT and not every:
            return [crds]
        chosen = [policy for policy in every if name in (None, policy.ref.name)]
        if name is not None and not chosen:
            others = listed([policy.ref.name for policy in every], 10)
            fix = f"it has {others}" if others else "check --namespace"
            raise InputError(f"namespace {self._namespace} has no policy {name[:253]!r}; {fix}")
        checks = [crds]
        served: dict[int | None, list[Policy]] = {index: [] for index in range(len(relevant))}
        for policy in chosen:
            index = next((at for at, each in enumerate(relevant) if each.serves(policy.ref.namespace)), None)
            served.setdefault(index, []).append(policy)
        for index, policies in (served or {None: []}).items():
            if index is None:
                absent = check_absence(self._namespace, policies, operators, saw_all=saw_all)
                checks += self._examine_unserved(absent, policies, crds)
            else:
                checks += self._examine_served(relevant[index], policies, crds, relevant[index + 1 :])
        return checks

    def _examine_unserved(self, absent: Check, policies: list[Policy], crds: Check) -> Iterator[Check]:
        subject, reports = Subject(absent.subject), [Report(policy, time.time()) for policy in policies]
        why = waits_for(absent) if absent.verdict is Verdict.FAULT else "the operator's Deployment was not found"
        prometheus, _ = check_prometheus(self._cluster, subject, None, reports)
        yield from (subject.unknown("rights", why), absent, prometheus)
        found = _Installation(first_fault(crds, absent), prometheus, self._named)
        yield from self._examine_policies(found, reports, self._read_targets(policies))

    def _examine_served(
        self, operator: Operator, policies: list[Policy], crds: Check, others: list[Operator]
    ) -> Iterator[Check]:
        subject, targets = Subject(f"operator {operator}"), self._read_targets(policies)
        # Before the first policy, check the rights for a Deployment, the usual target.
        usual = [Right("get", "apps", "deployments", namespace) for namespace in operator.watched or ("",)]
        wanted = [target.right for target in targets if target and target.right] or usual
        rights = check_rights(self._cluster.transport, subject, operator, wanted)
        health, leaders_now_s = check_health(self._cluster.transport, subject, operator, first_fault(crds, rights))
        now_s = None if health.verdict is Verdict.FAULT else leaders_now_s or time.time()
        reports = [Report(policy, now_s) for policy in policies]
        health = find_overlap(subject, operator, others) or health
        prometheus, source = check_prometheus(self._cluster, subject, operator, reports)
        yield from (rights, health, prometheus)
        source = with_labels_of(operator, self._named) if self._named else source
        found = _Installation(first_fault(crds, rights, health), prometheus, source)
        yield from self._examine_policies(found, reports, targets)

    def _examine_policies(
        self, found: _Installation, reports: Sequence[Report], targets: Sequence[Target | None]
    ) -> Iterator[Check]:
        with ThreadPoolExecutor(_AT_A_TIME) as pool:
            for checks in pool.map(partial(self._examine_policy, found), reports, targets):
                yield from checks

    def _examine_policy(self, found: _Installation, report: Report, target: Target | None) -> list[Check]:
        spec, subject = report.policy.spec, _subject(report.policy)
        if isinstance(spec, str) or target is None:
            return [subject.fault("status", f"this version cannot read the policy: {spec}", "correct it, or upgrade")]
        checks = list(self._examine_workload(found, report, spec, target))
        is_explained = first_fault(found.prometheus, *checks) is not None
        return [check_status(subject, report, found.fault, is_explained=is_explained), *checks]

    def _examine_workload(self, found: _Installation, report: Report, spec: Spec, target: Target) -> Iterator[Check]:
        policy, subject = report.policy, _subject(report.policy)
        incumbents = cache(
            lambda: read_incumbents(self._cluster.transport, policy.ref.namespace, spec.scale_target_ref)
        )
        owner_fault, target_check = None, check_target(subject, target, report)
        # The check of the target says why it cannot be read.
        with suppress(KubeError):
            if ownership := read_ownership(self._cluster.transport, policy.ref.namespace, spec.scale_target_ref):
                yield (owner := check_owner(subject, spec, ownership))
                owner_fault = first_fault(owner)
        # An owner has no /scale, and its adapter is absent until the setting is made.
        if owner_fault and target.pods is None:
            yield subject.unknown("target", waits_for(target_check := owner_fault))
        else:
            yield target_check
        if earlier := first_fault(target_check, *([found.prometheus] if found.source is None else [])):
            yield from (subject.unknown(name, waits_for(earlier)) for name in SERIES_CHECKS)
        elif found.source is None or target.pods is None:
            yield from series_by_report(subject, report)
        else:
            yield from self._examine_series(subject, found.source, spec, target, report)
        yield check_slo(subject, report)
        following = []
        if spec.mode is Mode.PUBLISH:
            yield from (following := check_following(subject, spec, report, found.source, *incumbents()))
        if spec.min_warm_replicas == 0:
            yield check_wake(subject, report, first_fault(found.prometheus), first_fault(*following))
        yield check_condition(subject, "probes", report.condition(ConditionType.DRAINS_CLEANLY))
        yield check_autoscalers(subject, spec, report, lambda: incumbents()[0], owner_fault)

    def _examine_series(
        self, subject: Subject, source: Source, spec: Spec, target: Target, report: Report
    ) -> Iterator[Check]:
        namespace, done = report.policy.ref.namespace, 0
        ready, why = [each.pod for each in target.pods or () if each.pod.is_ready], "the target has no Ready pod"
        try:
            if ready:
                signals = self._signals(
                    source, namespace, spec.server.type, spec.gateway and Routed.of(spec.gateway, namespace)
                )
                if signals.error is not None:
                    raise PrometheusError(signals.error)
                if front := signals.front_of(namespace, spec):
                    yield check_gateway(subject, front, report)
                for check in SeriesChecks(subject, source, signals, namespace, spec.server, ready, front).run(report):
                    done += 1
                    yield check
        except PrometheusError as error:
            why = f"a query from here failed: {error}"
        yield from (subject.unknown(name, why) for name in SERIES_CHECKS[done:])

    def _list_policies(self) -> list[Policy]:
        scope = f"/namespaces/{self._namespace}" if self._namespace else ""
        try:
            return list(map(read_policy, list_all(self._cluster.transport, f"/apis/{GROUP}/{VERSION}{scope}/{PLURAL}")))
        except KubeError as error:
            if error.status != 404:
                raise
            return []

    def _read_targets(self, policies: Sequence[Policy]) -> list[Target | None]:
        def read(policy: Policy) -> Target | None:
            spec = policy.spec
            return None if isinstance(spec, str) else read_target(kube, _subject(policy), policy.ref.namespace, spec)

        kube = KubeClient(self._cluster.transport)
        with ThreadPoolExecutor(_AT_A_TIME) as pool:
            return list(pool.map(read, policies))


def _collect(source: Source, namespace: str, server_type: str, routed: Routed | None) -> Signals:
    collector = Collector(source.settings, source.prometheus)
    return collector.collect({server_type: [namespace]}, routed=[routed] if routed else ())


def _subject(policy: Policy) -> Subject:
    return Subject(f"policy {policy.ref.namespace}/{policy.ref.name}")
