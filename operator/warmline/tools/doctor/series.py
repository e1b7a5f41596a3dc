"""Whether Prometheus holds what the operator needs of a policy's pods."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from warmline.api.duration import format_duration
from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Server
from warmline.core.observation import Pod
from warmline.prometheus.collector import Signals
from warmline.prometheus.dcgm import ENGINE_ACTIVE
from warmline.prometheus.diagnosis import AGENT_ACTIVITY, PodSeries, Sighting
from warmline.servers.reading.front import Front
from warmline.servers.types import most_particular
from warmline.tools.doctor.findings import Subject, waits_for
from warmline.tools.doctor.reports import SIGNAL_FAULTS, Report
from warmline.tools.doctor.source import Source
from warmline.tools.validate.check import Check, Verdict
from warmline.wording import listed

SERIES_CHECKS = ("scrape", "model", "series", "interval", "gpus")
_LONGEST_INTERVAL_S = 60
# Prometheus has to find a new pod, and then scrape it.
_FIRST_SCRAPE_S = 120.0


@dataclass(frozen=True, slots=True)
class SeriesChecks:
    subject: Subject
    source: Source
    # The operator's own query, asked from here.
    signals: Signals
    namespace: str
    server: Server
    ready: Sequence[Pod]
    front: Front | None = None

    def run(self, report: Report) -> Iterator[Check]:
        """Raises PrometheusError."""
        if self.front and self.server.kind.tells == "latency":
            yield from (self.subject.ok(name, "the gateway's series are read") for name in SERIES_CHECKS[:-1])
            yield self._gpus(self._series_of([pod.name for pod in self.ready]))
            return
        found = self.signals.scrapes.get(self.server.type, {})
        scrapes = {pod.name: each for pod in self.ready if (each := found.get((self.namespace, pod.name)))}
        scrape = self._scrape([pod for pod in self.ready if pod.name not in scrapes])
        doubt = self.server.kind.find_fault(self.server, list(scrapes.values())) if scrapes else None
        if scrape.verdict is Verdict.OK and doubt is None and (said := report.says(*SIGNAL_FAULTS)):
            seen = f"the series are there, but the operator reports: {said.message}"
            scrape = self.subject.fault("scrape", seen, "check that the chart's prometheus.url is this same Prometheus")
            if self.source.is_operators:
                scrape = self.subject.unknown("scrape", seen, "try again after two scrapes")
        yield scrape
        if not scrapes:
            why = waits_for(scrape) if scrape.verdict is Verdict.FAULT else "the pods have no series yet"
            yield from (self.subject.unknown(name, why) for name in SERIES_CHECKS[1:])
            return
        series = self._series_of(list(scrapes))
        if doubt and doubt.reason is Reason.UNKNOWN_MODEL:
            yield (model := self.subject.told("model", doubt.message))
            yield self.subject.unknown("series", waits_for(model))
        elif doubt:
            yield self.subject.unknown("model", "not checked until the fault in series is fixed")
            yield self.subject.told("series", doubt.message)
        else:
            named = f"the pods report {listed([self.server.model, *self.server.steps], 3)}"
            yield self.subject.ok(
                "model", named if self.server.kind.model_label else "this server's metrics name no model"
            )
            notes = self.server.kind.notes(self.server, list(scrapes.values()))
            yield self.subject.ok("series", "; ".join(["Prometheus has every metric that Warmline needs", *notes]))
        yield self._interval(series)
        yield self._gpus(series)

    def _series_of(self, pods: Sequence[str]) -> PodSeries:
        return PodSeries(self.source.prometheus, self.source.settings, self.namespace, pods)

    def _scrape(self, silent: Sequence[Pod]) -> Check:
        if not silent:
            return self.subject.ok("scrape", f"{len(self.ready)} of {len(self.ready)} Ready pods have series")
        overdue = [pod.name for pod in silent if time.time() - (pod.start.ready_s or 0.0) > _FIRST_SCRAPE_S]
        names = overdue or [pod.name for pod in silent]
        seen = f"{len(names)} of {len(self.ready)} Ready pods have no series ({listed(names, 3)})"
        if not overdue:
            return self.subject.unknown("scrape", f"{seen}, but are new", "try again in two minutes")
        return self.subject.fault("scrape", seen, self._why_silent(self._series_of(overdue)))

    def _why_silent(self, series: PodSeries) -> str:
        settings, kind = self.source.settings, self.server.kind
        heartbeat = next((each for each in kind.heartbeats if series.sight(each)), kind.heartbeats[0])
        other = most_particular(set(series.server_types()) - {self.server.type})
        if other and other.depth:
            return f"they have the series of {other.name}; correct server.type"
        sighting = series.sight(heartbeat)
        if sighting and (fix := self._relabel(sighting, "namespace", "pod")):
            return fix
        if (is_up := series.is_up()) is not None:
            if is_up:
                fix = kind.setup or "check the port, and rules that drop series"
                return f"Prometheus scrapes them but has no {heartbeat}; {fix}"
            fix = "see the error on its Targets page, and any NetworkPolicy"
            return f"Prometheus's scrapes of them fail; {'; '.join(filter(None, (kind.setup, fix)))}"
        fix = "have Prometheus scrape each, as examples/podmonitor.yaml or examples/prometheus-scrape-job.yaml does"
        if series.lacks_pod_label(heartbeat):
            return f"{fix}; some series here have no label {settings.pod_label}, as when a Service is scraped"
        return fix

    def _relabel(self, sighting: Sighting, namespace_value: str, pod_value: str) -> str | None:
        settings = self.source.settings
        for label, value in settings.prometheus_matchers.items():
            if (found := sighting.labels.get(label, "")) != value:
                return f"their series have {label}={found[:64]!r}, not {value!r}; correct prometheus.matchers"
        if sighting.namespace_label is None:
            return "no label of their series holds the namespace; add one in the scrape job"
        pair = sighting.namespace_label, sighting.pod_label
        if pod_value == "pod" and pair == (settings.namespace_label, settings.pod_label):
            return None
        values = f"{namespace_value}: {pair[0]}, {pod_value}: {pair[1]}"
        return f"their series have other labels; set the chart's prometheus.seriesLabels to {{{values}}}"

    def _interval(self, series: PodSeries) -> Check:
        first, *others = self.server.kind.heartbeats
        interval_s = series.scrape_interval_s(min(series.present(first, *others), default=first) if others else first)
        if interval_s is None:
            return self.subject.unknown("interval", "no pod has been scraped twice yet")
        seen = f"a scrape every {format_duration(round(interval_s) or round(interval_s, 3))}"
        if round(interval_s) > _LONGEST_INTERVAL_S:
            return self.subject.fault("interval", seen, "scrape the pods every 15s")
        return self.subject.ok("interval", seen)

    def _gpus(self, series: PodSeries) -> Check:
        readings = [self.signals.gpus.of_replica(self.namespace, pod) for pod in self.ready]
        if joined := sum(activity is not None for activity, _ in readings):
            return self.subject.ok("gpus", f"GPU activity was found for {joined} of {len(self.ready)} Ready pods")
        if any(gpu.is_shared for _, gpus in readings for gpu in gpus):
            return self.subject.unknown("gpus", "the pods share their GPUs, so their own GPU activity is not known")
        is_read = any((self.namespace, pod.name) in self.signals.gpus.series for pod in self.ready)
        sighting = None if is_read else next(filter(None, map(series.sight, ENGINE_ACTIVE)), None)
        if sighting and (fix := self._relabel(sighting, "gpuNamespace", "gpuPod")):
            return self.subject.fault(
                "gpus", "DCGM reads the pods' GPUs, but the operator's labels do not match its series", fix
            )
        if not series.present_anywhere(*ENGINE_ACTIVE, AGENT_ACTIVITY):
            why = f"no GPU activity from DCGM ({' or '.join(ENGINE_ACTIVE)}) or the agent, which are optional"
            return self.subject.unknown("gpus", why)
        fix = "run dcgm-exporter with DCGM_EXPORTER_KUBERNETES=true, or the agent, on their nodes"
        return self.subject.unknown("gpus", "Prometheus has GPU activity, but none for these pods", fix)


def check_gateway(subject: Subject, front: Front, report: Report) -> Check:
    if front.gateway is None and not report.says(*SIGNAL_FAULTS):
        return subject.unknown("gateway", f"only the operator's settings have {front.preset}, and it reports no fault")
    if doubt := front.find_fault(is_idle=False):
        return subject.told("gateway", doubt.message)
    return subject.ok("gateway", f"{front.preset} counts the requests for {front.service}")


def series_by_report(subject: Subject, report: Report) -> Iterator[Check]:
    """For a Prometheus that cannot be asked from here."""
    known = {}
    if said := report.says(*SIGNAL_FAULTS):
        name = "scrape" if "recent sample" in said.message else "series"
        name = "model" if said.reason == Reason.UNKNOWN_MODEL else name
        known[name] = subject.told(name, said.message)
    elif report.is_measuring:
        known = {name: subject.ok(name, "the operator has a sample of each pod") for name in SERIES_CHECKS[:3]}
    if (gpus := report.condition(ConditionType.BOTTLENECK_OUTSIDE_GPU)) and gpus.status != "Unknown":
        known["gpus"] = subject.ok("gpus", "the operator reads the pods' GPU activity")
    why = "this command cannot reach Prometheus", "give --prometheus-url or --prometheus-service"
    return (known.get(name) or subject.unknown(name, *why) for name in SERIES_CHECKS)
