"""Learns of requests for a target at zero, from a gateway or the activator, and sets the condition AbleToWake."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.api.wake import Wake
from warmline.controller.activators import Activators
from warmline.controller.outcome import Finding
from warmline.controller.policy import Policy
from warmline.controller.settings import Settings
from warmline.controller.target.reader import Target
from warmline.controller.tick.restored import Restored
from warmline.core.decision import Decision
from warmline.core.limits.idle import not_counted
from warmline.core.observation import WakeFault, WakeReading
from warmline.kube.selector import parse_selector
from warmline.prometheus.client import Prometheus
from warmline.prometheus.delay import Delay
from warmline.prometheus.wake import Calls, SourceView, WakeReader
from warmline.wording import listed

_log = logging.getLogger(__name__)
_STALE_AFTER_TICKS = 3
_SERVICES_NAMED = 5


class Waking:
    """`Waking()` has no sources."""

    def __init__(
        self,
        settings: Settings | None = None,
        prometheus: Prometheus | None = None,
        clock: Callable[[], float] = time.time,
        delay: Callable[[], Delay] = Delay,
        activators: Activators | None = None,
    ) -> None:
        self.activators = activators or Activators()
        self._readers: dict[str, WakeReader] = {}
        self._reading: set[str] = set()
        self._uncounting = (
            {name for name, each in settings.gateways.items() if not each.counts_without_pods} if settings else ()
        )
        self._clock = clock
        self._stale_s = _STALE_AFTER_TICKS * settings.tick_s if settings else 0.0
        if settings is not None and prometheus is not None:
            for name, source in settings.gateways.items():
                self._readers[name] = WakeReader(
                    source, settings.prometheus_matchers, settings.tick_s, prometheus, clock, delay
                )

    def due_reads(self, policies: Sequence[Policy]) -> list[Callable[[], None]]:
        """One job for each source that is in use and not being read. The caller must run them all."""
        services: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for policy in policies if self._readers else ():
            spec = policy.spec
            if isinstance(spec, Spec) and spec.wakes_by and spec.wakes_by.source and spec.min_warm_replicas == 0:
                services[spec.wakes_by.source][policy.ref.namespace].add(spec.wakes_by.service)
        due = (services.keys() & self._readers.keys()) - self._reading
        self._reading |= due
        return [partial(self._read, name, services[name]) for name in sorted(due)]

    def reading(self, policy: Policy, spec: Spec, restored: Restored, target: Target) -> WakeReading | None:
        """The reading has a fault until the Service is confirmed to be the target's, which blocks scaling to zero."""
        wake = spec.wakes_by
        if wake is None or spec.min_warm_replicas > 0:
            return None
        name = f"{wake.source or ''}/{wake.service}"
        was_confirmed = restored.confirmed_wake == name
        if wake.source is None:
            reading, is_confirmed = self._from_activator(policy, spec, wake, target, was_confirmed)
        else:
            reading = self._from_gateway(policy, wake.source, wake.service, restored)
            reader = self._readers.get(wake.source)
            counted = reader.view.calls.get(policy.ref.namespace, ()) if reader else ()
            is_confirmed = was_confirmed or wake.service in counted
            if not is_confirmed and reading.fault is None:
                reading = replace(reading, fault=_not_seen(wake, reading.other_services))
        return replace(reading, scaled_at_s=_scaled_at_s(policy), confirmed=name if is_confirmed else None)

    def _from_activator(
        self, policy: Policy, spec: Spec, wake: Wake, target: Target, was_confirmed: bool
    ) -> tuple[WakeReading, bool]:
        reading, selector = self.activators.reading(policy, wake, self._clock())
        if selector is None:
            return reading, was_confirmed
        if target.pods:
            is_own = any(selector.items() <= record.labels.items() for record in target.pods)
        else:
            is_own = was_confirmed or selector.items() <= set(parse_selector(target.scale.selector).exact_labels)
        if not is_own:
            message = (
                f"the Service {wake.service} has not been seen to select the target's pods, so its requests might "
                "not wake the target. Check wake.service"
            )
            reading = replace(reading, fault=WakeFault("ServiceNotSeen", message))
        # A Shadow policy changes no Service, so it decides as if the activator were in place.
        return replace(reading, is_in_place=reading.is_in_place or not spec.mode.sets_count), is_own

    def _from_gateway(self, policy: Policy, source: str, service: str, restored: Restored) -> WakeReading:
        if source not in self._readers:
            known = (
                f"use one of {', '.join(sorted(self._readers.keys() - self._uncounting))}, or " if self._readers else ""
            )
            message = f"the operator has no wake source called {source}; {known}add it to the chart's wakeSources"
            return WakeReading(fault=WakeFault("UnknownSource", message))
        if source in self._uncounting:
            message = (
                f"{source} does not count requests while a Service has no pods, so no request would wake the target "
                "from zero. Set wake to a source that does, or raise minWarmReplicas"
            )
            return WakeReading(fault=WakeFault("RequestsNotCounted", message))
        view = self._readers[source].view
        by_service = view.calls.get(policy.ref.namespace, {})
        calls = by_service.get(service, Calls())
        fault = self._find_fault(source, view, policy.ref.namespace)
        if calls.last_s is not None:
            return WakeReading(calls.last_s, 0.0 if fault else calls.per_s, fault, may_be_idle=view.may_be_idle)
        others = tuple(sorted(by_service.keys() - {service})[:_SERVICES_NAMED])
        if restored.uncounted_generation == policy.generation:
            fault = not_counted(source, service, others)
        return WakeReading(fault=fault, other_services=others, may_be_idle=view.may_be_idle)

    def findings(self, spec: Spec, decision: Decision) -> dict[ConditionType, Finding]:
        if spec.min_warm_replicas > 0:
            return {}
        return {ConditionType.ABLE_TO_WAKE: _able_to_wake(spec, decision)}

    def _read(self, name: str, services: Mapping[str, Collection[str]]) -> None:
        reader = self._readers[name]
        try:
            reader.read(services)
        except Exception:
            _log.exception("cannot read the wake source %s", name)
            reader.view = replace(reader.view, error="Prometheus's response could not be read; see the operator's log")
        finally:
            self._reading.discard(name)

    def _find_fault(self, source: str, view: SourceView, namespace: str) -> WakeFault | None:
        error = view.error
        if error is None and namespace not in view.calls:
            return WakeFault("NotReadYet", f"waiting for the first reading of the wake source {source}")
        if error is None and self._clock() - view.read_at_s > self._stale_s:
            error = "Prometheus is answering too slowly"
        return WakeFault("SourceUnreadable", f"the wake source {source} cannot be read: {error}") if error else None


def _able_to_wake(spec: Spec, decision: Decision) -> Finding:
    wake = decision.wake
    if spec.wakes_by is None or wake is None:
        return Finding("True", "Scheduled", "only the schedules wake the target from zero; a request does not")
    if wake.fault is not None:
        return Finding("Unknown" if wake.fault.cause == "NotReadYet" else "False", *wake.fault)
    source, service = spec.wakes_by.source, spec.wakes_by.service
    if source is None:
        return Finding(
            "True",
            "RequestsHeld",
            f"at zero replicas, the activator holds connections to the Service {service} until a pod is Ready",
        )
    if wake.last_request_s is not None:
        return Finding(
            "True",
            "RequestsCounted",
            f"{source} counts the requests for the Service {service}, so a request wakes the target from zero",
        )
    message = (
        f"{source} has not yet counted a request for the Service {service}. Send one, to check that it would wake "
        "the target"
    )
    return Finding("Unknown", "NoRequestYet", message)


def _not_seen(wake: Wake, other_services: Sequence[str]) -> WakeFault:
    others = f". In this namespace it has metrics for: {listed(other_services)}" if other_services else ""
    message = (
        f"{wake.source} has no metrics for the Service {wake.service}. With a wrong name no request would wake the "
        "target, so Warmline does not scale it to zero. Check wake.service, and send a request through the "
        f"gateway{others}"
    )
    return WakeFault("ServiceNotSeen", message)


def _scaled_at_s(policy: Policy) -> float | None:
    try:
        return datetime.fromisoformat(policy.status.last_scale_time or "").timestamp()
    except ValueError:
        return None
