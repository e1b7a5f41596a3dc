"""A policy's values, each with where it came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from cronsim import CronSim, CronSimError

from warmline.api.duration import format_duration, parse_duration_s
from warmline.api.schedule import Schedule
from warmline.api.spec import Spec
from warmline.core.cold_start import ColdStart, StartLog, estimate_cold_start, record_starts
from warmline.kube.incumbents import KEDA_DEFAULT_MAX, Incumbent
from warmline.servers.reading.server import list_names
from warmline.servers.types import SERVER_TYPES
from warmline.tools.init.findings import OBJECTIVE_FLAGS, InCluster, InSeries, Wishes, latency_only_server
from warmline.tools.init.latency import Latency

_BLIND_GUESSES = {"latency": "1s", "timeToFirstToken": "2.5s", "timePerOutputToken": "100ms"}
_ROLE_LABELS = ("/role", "role-name", "sub-component-type")
_ROLES_OBJECTIVE = {"prefill": "timeToFirstToken", "decode": "timePerOutputToken"}
_MOST_REPLICAS, _MOST_SCHEDULES = 10_000, 16
# Over a year of daily starts.
_STARTS_COMPARED = 400
_LONG_AGO = datetime(2024, 1, 1, tzinfo=UTC)


class Value(NamedTuple):
    # Under `spec`, as in slo.latency.
    path: str
    value: str | int | float | list[str] | list[dict[str, str | int]]
    source: str = ""
    is_guess: bool = False


@dataclass(frozen=True, slots=True)
class Proposal:
    values: tuple[Value, ...]
    cold_start: ColdStart | None
    notes: tuple[str, ...]


def propose(found: InCluster, series: InSeries | None, wishes: Wishes, now_s: float) -> Proposal:
    """Raises pydantic's ValidationError if the wishes do not suit the server."""
    target, latency = found.workload.target, series.latency if series else {}
    server = list(_server(found, series, wishes))
    # A follower must match the policy that is there, whatever bounds an older autoscaler has.
    olds = sorted(found.incumbents, key=lambda old: bool(wishes.follower) and old.kind != "InferenceAutoscaler")
    bounds, left_behind = _bounds_of(olds[0]) if olds else (_guess_bounds(found), [])
    values = [
        Value("mode", "Publish", "Warmline decides, and the object below scales. Keep their limits the same.")
        if wishes.follower
        else Value("mode", "Shadow", "Warmline reports what it would do, and scales nothing until you set Active."),
        Value("scaleTargetRef.apiVersion", target.api_version),
        Value("scaleTargetRef.kind", target.kind),
        Value("scaleTargetRef.name", target.name),
        *server,
        *_objectives(SERVER_TYPES[str(server[0].value)].tells == "tokens", _role_of(found), latency, wishes),
        Value("slo.percentile", int(wishes.percentile) if wishes.percentile % 1 == 0 else wishes.percentile),
        *bounds,
    ]
    log = record_starts(StartLog(), tuple(each.pod for each in found.workload.replicas), now_s)
    spec = Spec.model_validate(spec_of(values))
    cold_start = estimate_cold_start(log, spec, now_s)
    if start := cold_start.start:
        stages = zip(("node", "image", "model"), (start.node_s, start.image_s, start.model_load_s), strict=True)
        source = (
            f"From creation to Ready, typical of {cold_start.samples} running pod{'s' * (cold_start.samples > 1)}: "
            f"{', '.join(f'{name} {format_duration(time_s)}' for name, time_s in stages)}."
        )
        values.append(Value("coldStart.initial", format_duration(max(1.0, cold_start.duration_s)), source))
    notes = (*found.notes, *left_behind, *_notes(found, spec, latency, wishes))
    return Proposal(tuple(values), cold_start if start else None, notes)


def spec_of(values: Sequence[Value]) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for each in values:
        group, _, name = each.path.rpartition(".")
        (spec.setdefault(group, {}) if group else spec)[name] = each.value
    return spec


def _server(found: InCluster, series: InSeries | None, wishes: Wishes) -> Iterator[Value]:
    manifest = found.manifest
    kind = series.server.kind if series else SERVER_TYPES[manifest.server_type or latency_only_server().type]
    if series and series.gateway:
        yield Value("server.type", kind.name, "Its pods have no metrics of a known inference server.")
        yield Value("gateway.preset", series.gateway.preset, "From the metrics that count its requests.")
        yield Value("gateway.service", series.gateway.service)
    elif series:
        yield Value("server.type", kind.name, "From the pods' metrics.")
    elif manifest.server_type:
        yield Value("server.type", kind.name, f"From the container's image and command.{_setup(kind.setup)}")
    else:
        source = f"The server is not known. It may also be {list_names(SERVER_TYPES.keys() - {kind.name})}."
        yield Value("server.type", kind.name, source + _setup(kind.setup), True)
    if kind.has_roles and (role := _role_of(found)):
        yield Value("server.role", role, "From the pods' labels. The other pool needs a policy of its own.")
    if kind.model_label:
        yield from _model(found, series, wishes)


def _model(found: InCluster, series: InSeries | None, wishes: Wishes) -> Iterator[Value]:
    manifest, steps = found.manifest, series.server.steps if series else wishes.steps
    others = f" They also serve: {list_names(series.other_models)}." if series and series.other_models else ""
    if wishes.model:
        yield Value("server.model", wishes.model, f"From --model.{others}")
    elif series and series.is_busiest:
        which = "The pods' busiest model" if series.latency else "One of the pods' models, which were all idle"
        source = f"{which}; --model sets the one that the SLO is for.{others}"
        yield Value("server.model", series.server.model, source, True)
    elif series:
        yield Value("server.model", series.server.model, f"From the pods' metrics.{others}")
    elif manifest.model:
        yield Value("server.model", manifest.model, "From the container's arguments.")
    else:
        yield Value("server.model", found.workload.target.name, "The workload's name; --model sets it.", True)
    if steps:
        source = "From --step." if wishes.steps else "The models whose compute time adds up to the ensemble's."
        yield Value("server.steps", list(dict.fromkeys(steps)), source)


def _setup(text: str) -> str:
    return f" To get its metrics, {text}." if text else ""


def _role_of(found: InCluster) -> str | None:
    """llm-d, KServe, LeaderWorkerSet, AIBrix and Dynamo each have a label for it."""
    roles = (role for label, role in found.manifest.pod_labels.items() if label.endswith(_ROLE_LABELS))
    return next((role for role in roles if role in _ROLES_OBJECTIVE), None)


def _objectives(has_tokens: bool, role: str | None, latency: Mapping[str, Latency], wishes: Wishes) -> Iterator[Value]:
    usual = ["latency"]
    # A language model's answers differ in length, so its end-to-end time is the last resort.
    if has_tokens and role:
        usual = [_ROLES_OBJECTIVE[role]]
    elif has_tokens and set(latency) != {"latency"}:
        usual = [name for name in ("timeToFirstToken", "timePerOutputToken") if name in latency or not latency]
    for name in wishes.objectives or usual:
        flag, seen = OBJECTIVE_FLAGS[name], latency.get(name)
        if name in wishes.objectives:
            yield Value(f"slo.{name}", wishes.objectives[name], f"From {flag}." + (f" {_now(seen)}." if seen else ""))
        elif seen:
            source = f"{_now(seen)}. Set what your clients need, with {flag}."
            yield Value(f"slo.{name}", format_duration(seen.guess_s), source, True)
        else:
            yield Value(f"slo.{name}", _BLIND_GUESSES[name], f"No latency was measured. Set it with {flag}.", True)


def _now(seen: Latency) -> str:
    mean = f"the mean is {format_duration(seen.mean_s)}"
    if seen.tail_s is None:
        return f"Now {mean}; the metrics do not show the percentile"
    tail = f"about {format_duration(seen.tail_s)}"
    if seen.bucket_s:
        low, high = map(format_duration, seen.bucket_s)
        tail = f"between {low} and {high}" if seen.bucket_s[0] else f"at most {high}"
    return f"Now p{seen.tail_percentile:g} is {tail} and {mean}"


def _guess_bounds(found: InCluster) -> list[Value]:
    now = max(1, found.workload.wanted_replicas)
    least, why = (2, "Two, so that one is left if the other fails") if now > 1 else (1, "One")
    return [
        Value("minWarmReplicas", least, f"{why}. Warmline never goes below this.", True),
        Value("maxReplicas", min(_MOST_REPLICAS, 2 * now), f"Twice the present {now}. Set what your GPUs allow.", True),
    ]


def _bounds_of(old: Incumbent) -> tuple[list[Value], list[str]]:
    """With a note on each thing that cannot be carried over."""
    source, most = f"From the {old.kind} {old.name}.", max(1, min(_MOST_REPLICAS, old.max_replicas))
    crons = [schedule_of(each.get("metadata") or {}, most) for each in old.triggers if each.get("type") == "cron"]
    schedules, notes = [each for each in crons if each][:_MOST_SCHEDULES], []
    if left := len(crons) - len(schedules):
        notes.append(f"No schedule matches {left} of the cron triggers of {old.name}: see docs/zero.md.")
    least = Value("minWarmReplicas", min(most, old.min_replicas), source)
    wake = (old.body["spec"].get("wake") if old.body else None) or {}
    # Any other trigger may be what wakes the workload, and only the user can name a gateway to take its place.
    if old.min_replicas < 1 and not wake and not 0 < len(schedules) == len(old.triggers):
        least = Value("minWarmReplicas", 1, f"The {old.kind} {old.name} has 0: see the note.")
        notes.append(f"One replica stays warm. To scale to zero as {old.name} does, set `wake`: see docs/zero.md.")
    values = [least, Value("maxReplicas", most, source)]
    if old.kind == "ScaledObject" and most == KEDA_DEFAULT_MAX:
        values[1] = Value("maxReplicas", most, f"{source} It is KEDA's default, so set what your GPUs allow.", True)
    if old.fallback_replicas:
        values.append(Value("fallbackReplicas", min(most, old.fallback_replicas), source))
    if schedules:
        ready = "The pods are Ready at these times, whereas KEDA only orders them."
        values.append(Value("schedules", schedules, f"From the cron triggers of {old.name}. {ready}"))
    return [*values, *(Value(f"wake.{name}", value) for name, value in wake.items())], notes


def _notes(found: InCluster, spec: Spec, latency: Mapping[str, Latency], wishes: Wishes) -> Iterator[str]:
    for name, text in wishes.objectives.items():
        seen = latency.get(name)
        if seen and seen.least_s > parse_duration_s(text):
            yield f"{OBJECTIVE_FLAGS[name]} {text} is missed today, and more replicas help only if requests queue."
    if spec.min_warm_replicas and not found.workload.wanted_replicas:
        yield "The workload is at zero, which Warmline treats as paused. Scale it up before the policy is Active."
    for old in found.incumbents:
        if old.kind == "InferenceAutoscaler":
            mode = "Publish" if wishes.follower else "Shadow"
            yield f"It already has the policy {old.name}. Applying this would put that in {mode}, with these values."


def schedule_of(metadata: Mapping[str, Any], most_replicas: int) -> dict[str, str | int] | None:
    """For a cron trigger, whose count KEDA holds from each `start` to the next `end`. None if no schedule does so."""
    try:
        start, end = (metadata[name].replace("?", "*") for name in ("start", "end"))
        schedule: dict[str, str | int] = {
            "cron": start,
            "timeZone": metadata["timezone"],
            "duration": format_duration(_length_s(start, end)),
            "minWarmReplicas": min(most_replicas, int(metadata["desiredReplicas"])),
        }
        Schedule.model_validate(schedule)
    except (KeyError, ValueError, CronSimError):
        return None
    return schedule


def _length_s(start: str, end: str) -> float:
    """By the clock's face. Raises ValueError unless every window has the same."""
    starts = list(islice(CronSim(start, _LONG_AGO), _STARTS_COMPARED))
    (length,) = {next(CronSim(end, each), each) - each for each in starts}
    if (starts[-1] - starts[0]).days <= 366 and start.split()[2:] != end.split()[2:]:
        raise ValueError("a later window may differ")
    return length.total_seconds()
