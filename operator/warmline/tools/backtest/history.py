"""Finds a workload's policy, reads its past, and learns from that all that a replay needs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from warmline.api.spec import ScaleTargetRef, Server, Slo, Spec
from warmline.controller.policy import read_policy as read_installed
from warmline.core.cold_start import ColdStart, StartLog, estimate_cold_start, record_starts
from warmline.core.observation import Pod
from warmline.errors import InputError
from warmline.kube.client import Workload
from warmline.kube.cluster import Cluster, RunningWorkload, parse_workload, spell
from warmline.kube.subject import gpus_per_replica, list_policies
from warmline.kube.transport import KubeError
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.history import kube_state
from warmline.prometheus.scope import Scope
from warmline.prometheus.source import Source
from warmline.prometheus.window.read import Fronted, Question, Window, read_fronted_window, read_window
from warmline.prometheus.window.record import Record, read_record
from warmline.prometheus.window.survey import WindowError, survey
from warmline.servers.reading.server import list_names
from warmline.tools.backtest.backtest import Setup
from warmline.tools.backtest.engine import learn_engines
from warmline.tools.backtest.flags import BacktestFlags
from warmline.tools.backtest.replica import learn_batches, learn_workers, without_overhead
from warmline.tools.backtest.templates import Templates
from warmline.tools.plan.policy import MOST_REPLICAS, slo_of
from warmline.tools.policy_file import Policy
from warmline.tools.profile.batching import configured
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.history.build import busiest_model
from warmline.tools.profile.read import ReadOptions, read_profile
from warmline.tools.replay.traffic import MAX_REQUESTS, MAX_REQUESTS_PER_S, MAX_TICKS
from warmline.tools.window import now_of, reading_from, refuse_for_no_series, scope_of, spell_length
from warmline.wording import format_time

_POLICY_KINDS = ("ias", "inferenceautoscaler", "inferenceautoscalers")
_GIVE_A_POLICY = "give --slo, as in --slo 200ms, or --policy with the file that `warmline init` prints"
_FEWEST_ALLOWED, _ALLOWED_RATIO = 10, 4
# Fewer than `warmline profile` reads, to leave the time to the replays. One with histograms has many more series.
_MOST_SCRAPES = {"batches": 20_000, "tokens": 4000, "latency": 4000}
# A template with fewer samples than this is read by itself. At most so many are.
_FEWEST_SAMPLES, _MOST_READ_AGAIN = 40, 20


@dataclass(frozen=True, slots=True)
class Subject:
    namespace: str
    target: ScaleTargetRef
    # None where the flags stand for one.
    policy: Policy | None
    slo: Slo

    def spec(self, server: Server, most_replicas: int) -> Spec:
        """The policy's, or else the default one, with room above the most replicas that ran."""
        if self.policy:
            return self.policy.spec.model_copy(update={"slo": self.slo, "server": server})
        allowed = min(MOST_REPLICAS, max(_FEWEST_ALLOWED, _ALLOWED_RATIO * most_replicas))
        return Spec.model_construct(scale_target_ref=self.target, server=server, slo=self.slo, max_replicas=allowed)


def find_subject(
    name: str, flags: BacktestFlags, namespace: str, policy: Policy | None, connect: Callable[[str], Cluster]
) -> Subject:
    """`policy` is the file's. `connect` is called only for an installed one, with advice in case it fails."""
    if name.endswith((".yaml", ".yml")):
        raise InputError(f"NAME is a workload or a policy; for a file, write deployment/NAME --policy {name}")
    kind = name.rpartition("/")[0]
    names_policy = kind.lower().partition(".")[0] in _POLICY_KINDS
    if policy:
        if not _is_called(name, names_policy, policy):
            raise InputError(
                f"{flags.policy} is a policy for {spell(policy.spec.scale_target_ref)}, and not for {name[:100]}"
            )
    elif flags.times_s and not names_policy:
        return Subject(
            namespace, _target_of(name), None, slo_of(flags.percentile or 99, flags.slo_s, flags.ttft_s, flags.tpot_s)
        )
    else:
        policy = _installed(name, names_policy, connect(_GIVE_A_POLICY), namespace)
    spec = policy.spec
    flags.check_server(spec.server.kind)
    if flags.model or flags.step:
        raise InputError(f"{'--model' if flags.model else '--step'}: the policy names the models; leave it out")
    slo = spec.slo.model_copy(update=flags.times_s | {"percentile": flags.percentile or spec.slo.percentile})
    return Subject(namespace, spec.scale_target_ref, policy, slo)


def _is_called(name: str, names_policy: bool, policy: Policy) -> bool:
    target = policy.spec.scale_target_ref
    if names_policy or "/" not in name:
        plain = name.rpartition("/")[2]
        return plain == policy.name or (plain == target.name and not names_policy)
    return Workload.of(_target_of(name)) == Workload.of(target)


def _installed(name: str, names_policy: bool, cluster: Cluster, namespace: str) -> Policy:
    try:
        bodies = list_policies(cluster.transport, namespace)
    except KubeError as error:
        raise InputError(f"cannot list the policies in namespace {namespace}: {error}; or {_GIVE_A_POLICY}") from None
    found = []
    for each in map(read_installed, bodies):
        if not isinstance(each.spec, str):
            found.append(Policy(each.ref.name, each.spec))
        elif each.ref.name == name.rpartition("/")[2]:
            raise InputError(f"the policy {each.ref.name} is not valid: {each.spec}")
    found = [each for each in found if _is_called(name, names_policy, each)]
    found = [each for each in found if each.name == name] or found
    if len(found) > 1:
        raise InputError(f"several policies are for {name}; name one of: {', '.join(each.name for each in found)}")
    if not found:
        raise InputError(f"no policy for {name[:100]} is installed in namespace {namespace}; {_GIVE_A_POLICY}")
    return found[0]


def _read_replica(flags: BacktestFlags, policy: Policy | None) -> tuple[Batching, BatchProfile | None, list[str]]:
    """The batching settings that are known, the profile if one is given, and notes. A config.pbtxt comes first."""
    batching, notes = configured(flags.model_config)
    profile, known = None, {}
    if declared := policy and policy.spec.profile:
        known = declared.model_dump(include={"max_batch_size", "instances"}, by_alias=False)
        known["max_queue_delay_s"] = declared.max_queue_delay_s
    if flags.profile:
        found = read_profile(
            flags.profile, ReadOptions(kind="batch", instances=batching.instances if batching else None)
        )
        if not isinstance(found, BatchProfile):
            raise InputError(f"{flags.profile}: this profile is for a language model, and these pods run batches")
        profile = found
        known |= profile.batching.model_dump(exclude_defaults=True)
    return batching or Batching(**known), profile, notes


def _target_of(name: str) -> ScaleTargetRef:
    try:
        return parse_workload(name)
    except ValueError as error:
        raise InputError(str(error)) from None


@dataclass(frozen=True, slots=True)
class Basis:
    """What the answer says of where its figures came from."""

    subject: Subject
    flags: BacktestFlags
    cold_start: ColdStart
    knows_gpus: bool
    notes: Sequence[str]


def prepare(
    subject: Subject,
    flags: BacktestFlags,
    source: Source,
    running: RunningWorkload | str,
    cluster: Cluster | None,
    on_progress: Callable[[float], object],
) -> tuple[Setup, Basis]:
    """`running` is the workload, or why the cluster could not give it."""
    target, prometheus, namespace = subject.target, source.prometheus, Scope.of(subject.namespace, source.settings)
    live = [] if isinstance(running, str) else [replica.pod for replica in running.replicas]
    scope, gateway = scope_of(source, subject.namespace, target, running), _gateway(subject, source)
    with reading_from(source):
        now_s = now_of(source)
        if (end_s := flags.until_s or now_s) > now_s:
            raise InputError(f"--until: that is in the future; Prometheus's clock says {format_time(now_s)}")
        question = Question(scope, end_s - flags.since_s, end_s)
        window = _read_window(subject, flags, source, question, gateway, live)
        batching, profile, notes = _read_replica(flags, subject.policy)
        if isinstance(window.source, Fronted):
            gateway = None
        record = read_record(
            prometheus,
            scope,
            window,
            subject.slo,
            replicas_query=kube_state.replicas_query(namespace, target),
            gateway=gateway,
            now_s=now_s,
            on_progress=on_progress,
        )
        _check_size(record, subject, flags)
        templates = Templates.of(record, target)
        model = window.server.model if record.tokens else busiest_model(window)
        windows = [window, *_read_short_lived(prometheus, question, window, templates)]
        spec = subject.spec(window.server, int(record.serving.max()))
        cold_start = ColdStart(flags.cold_start_s, "Fixed") if flags.cold_start_s else None
        cold_start = cold_start or _find_cold_start(prometheus, namespace, spec, live, record.start_s, now_s)
    samples, slo = templates.samples(windows, model), without_overhead(subject.slo, record.gateway_s or 0.0)
    if record.tokens:
        replicas = learn_engines(samples, record, slo, flags.max_num_seqs, flags.max_num_batched_tokens)
    elif window.server.kind.tells == "latency":
        replicas = learn_workers(samples, slo)
    else:
        replicas = learn_batches(window, model, samples, slo, batching, profile)
    if isinstance(window.source, Fronted) and window.source.assumed_pods:
        notes.append(
            "Without kube-state-metrics, nothing tells how many pods ran. The replay begins when the newest became "
            "Ready, and assumes that the count has not changed since."
        )
    if gateway and record.gateway_s is None:
        notes.append(f"{_no_requests(gateway)}, so only the pods' own series are used. Check gateway.service.")
    gpus = flags.gpus_per_replica
    with suppress(KubeError):
        gpus = gpus or (gpus_per_replica(cluster.transport, subject.namespace, target) if cluster else None)
    templates, start_s = templates.confirmed_by(replicas.time_factors), max(1.0, cold_start.duration_s)
    setup = Setup(spec, templates, replicas, start_s, gpus or 1.0, flags.tick_s, flags.seed, flags.runs)
    return setup, Basis(subject, flags, cold_start, bool(gpus), notes)


def _gateway(subject: Subject, source: Source) -> GatewayPast | None:
    named = subject.policy.spec.gateway if subject.policy else None
    if named and named.preset not in source.settings.gateways:
        raise InputError(
            f"gateway.preset: {named.preset} is none of the presets: {', '.join(source.settings.gateways)}"
        )
    return GatewayPast.of(named, subject.namespace, source.settings)


def _no_requests(gateway: GatewayPast) -> str:
    preset, namespace, service = gateway.routed
    return f"{preset} has counted no request for the service {service} in namespace {namespace} in that time"


def _read_window(
    subject: Subject,
    flags: BacktestFlags,
    source: Source,
    question: Question,
    gateway: GatewayPast | None,
    live: Sequence[Pod],
) -> Window:
    """Samples of the pods, or of the gateway if the policy has nothing else to go by."""
    server, prometheus = subject.policy.spec.server if subject.policy else None, source.prometheus
    if gateway and server and server.kind.tells == "latency":
        ready_s = {pod.name: pod.start.ready_s for pod in live if pod.start.ready_s is not None}
        server = server.model_copy(update={"model": ""})
        if window := read_fronted_window(prometheus, replace(question, ready_s=ready_s), server, gateway):
            return window
        raise InputError(f"{_no_requests(gateway)}; check gateway.service, or lengthen --since")

    def refuse() -> NoReturn:
        length = spell_length(flags.since_s)
        when = f"in the {length} to {format_time(flags.until_s)}" if flags.until_s else f"in the last {length}"
        refuse_for_no_series(source, subject.namespace, subject.target, when)

    seen = survey(prometheus, question.scope, question.start_s, question.end_s, server) or refuse()
    if server and server.type != seen.kind.name:
        raise InputError(f"the policy's server.type is {server.type}, and the pods have the series of {seen.kind.name}")
    flags.check_server(seen.kind)
    if server and server.model_key not in seen.models:
        raise InputError(f"no pod reports the policy's model {server.model!r}; they report: {list_names(seen.models)}")
    model, steps = (server.model, server.steps) if server else (flags.model, flags.step or ())
    # Only the time that has series is asked for, as its length sets how finely it is read.
    most = _MOST_SCRAPES[seen.kind.tells]
    question = Question(question.scope, seen.first_s, seen.last_s, model, steps, most_scrapes=most, server=server)
    return read_window(prometheus, question, in_slices=True) or refuse()


def _read_short_lived(prometheus: Prometheus, question: Question, window: Window, templates: Templates) -> list[Window]:
    """A long window is read in slices, and a template that was soon rolled back may lie between two."""
    if window.share_read > 0.9:
        return []
    record, server, samples = templates.record, window.server, templates.samples([window], window.server.model)
    question = replace(question, model=server.model, steps=server.steps, most_scrapes=500, server=server)
    missed = [
        lives
        for name, lives in templates.lives().items()
        if sum(map(len, samples.get(name, {}).values())) < _FEWEST_SAMPLES
    ]
    found = []
    for lives in missed[-_MOST_READ_AGAIN:]:
        start_s, end_s = (record.start_s + record.step_s * each for each in (lives[0].first, max(x.end for x in lives)))
        with suppress(WindowError):
            found.append(read_window(prometheus, replace(question, start_s=start_s, end_s=end_s), in_slices=True))
    return list(filter(None, found))


def _check_size(record: Record, subject: Subject, flags: BacktestFlags) -> None:
    if record.requests.sum() < 1:
        name = spell(subject.target)
        raise InputError(f"{name} had no request in that time, so there is nothing to replay; lengthen --since")
    if record.length_s / flags.tick_s > MAX_TICKS:
        raise InputError(f"that would be over {MAX_TICKS:,} decisions; shorten --since, or lengthen --tick")
    if (peak := record.requests_per_s.max()) > MAX_REQUESTS_PER_S:
        at = format_time(record.start_s + record.step_s * int(record.requests_per_s.argmax()))
        raise InputError(
            f"the load was {peak:,.0f} req/s at {at}, and the simulator takes {MAX_REQUESTS_PER_S:,}; "
            "leave that time out with --since and --until"
        )
    if (requests := record.requests_per_s.sum() * record.step_s) > MAX_REQUESTS:
        raise InputError(
            f"that time had {requests:,.0f} requests, and the simulator takes {MAX_REQUESTS:,}; shorten --since"
        )


def _find_cold_start(
    prometheus: Prometheus, namespace: Scope, spec: Spec, live: Sequence[Pod], since_s: int, now_s: int
) -> ColdStart:
    """As the operator finds it: from the recorded starts, or else the live pods', or else the policy."""
    target, span_s, started = spec.scale_target_ref, now_s - since_s, []
    # On a fault the live pods will do, and the answer says how many starts it rests on.
    with suppress(PrometheusError):
        owners = kube_state.read_owners(prometheus.query(kube_state.owners_query(namespace, target, span_s)), target)
        if owners.own:
            answer = prometheus.query(kube_state.starts_query(namespace, owners, span_s))
            started = kube_state.read_starts(answer, owners, live)
    log = record_starts(StartLog(updated_at_s=0.0), tuple(started), now_s)
    if not log.starts:
        log = record_starts(StartLog(), tuple(live), now_s)
    # What pods took counts before what the policy fixes, as the replayed policy still has its own figure.
    return estimate_cold_start(log, spec.model_copy(update={"cold_start": None}) if log.starts else spec, now_s)
