"""Runs `warmline backtest`: reads the past, replays it, and prints the answer."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import typer
from rich.progress import Progress

from warmline.api.spec import Spec
from warmline.cli.answer import as_text
from warmline.cli.backtest.answer import answer_of
from warmline.cli.backtest.command import BacktestOptions
from warmline.cli.backtest.figures import figures_of
from warmline.cli.backtest.flags import BacktestFlags
from warmline.cli.backtest.notes import Basis
from warmline.cli.backtest.subject import Subject, asked_gpus, find_subject, read_replica
from warmline.cli.cluster import ClusterFlags, try_workload
from warmline.cli.errors import refuse
from warmline.cli.outputs import write_output
from warmline.cli.progress import progress_bar
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.core.cold_start import ColdStart
from warmline.core.observation import Pod
from warmline.errors import InputError
from warmline.kube.cluster import RunningWorkload, spell
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.history.names import template_in_name
from warmline.prometheus.scope import Scope
from warmline.prometheus.source import Source
from warmline.prometheus.window.fronted import read_fronted_window
from warmline.prometheus.window.read import Fronted, Question, Window, read_window
from warmline.prometheus.window.record import Record, read_record
from warmline.prometheus.window.survey import survey
from warmline.servers.reading.server import ServerType, list_names
from warmline.tools import window
from warmline.tools.backtest.backtest import Setup, run_backtest
from warmline.tools.backtest.engine import learn_engines
from warmline.tools.backtest.play import LONG_S, compiling_meanwhile
from warmline.tools.backtest.replica import learn_replicas
from warmline.tools.backtest.starts import find_cold_start
from warmline.tools.backtest.trust import judge
from warmline.tools.backtest.workers import learn_workers
from warmline.tools.replay.traffic import MAX_REQUESTS, MAX_REQUESTS_PER_S
from warmline.wording import format_time

# Fewer than `warmline profile` reads, to leave the time to the replays. One with histograms has many more series.
_MOST_SCRAPES = {"batches": 20_000, "tokens": 4000, "latency": 4000}
_LINES_A_REPLAY = 4


class _Stages:
    """A bar on a terminal. Elsewhere a line for each stage, and a few more for one that is long."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._task = progress, progress.add_task("", total=None)

    def begin(self, stage: str, lines: int = 1) -> Callable[[float], None]:
        self._progress.reset(self._task, description=stage, total=1)
        said = -1

        def show(share: float) -> None:
            nonlocal said
            self._progress.update(self._task, completed=share)
            if not sys.stderr.isatty() and said < (part := min(lines - 1, int(share * lines))):
                typer.echo(f"{stage}: {part / lines:.0%}" if part else stage, err=True)
                said = part

        show(0)
        return show


def run(
    name: str,
    options: BacktestOptions,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
    report: Path | None,
    as_json: bool,
) -> None:
    flags = BacktestFlags.check(options)
    try:
        subject = find_subject(name, flags, cluster)
        source = open_prometheus(prometheus, cluster, subject.namespace)
        with window.reading_from(source), progress_bar() as progress:
            stages = _Stages(progress)
            setup, basis = _prepare(subject, flags, cluster, source, stages)
            backtest = run_backtest(setup, stages.begin("Replaying it", _LINES_A_REPLAY))
    except InputError as error:
        refuse(*str(error).splitlines())
    trust = judge(backtest, is_cold_start_guessed=basis.is_cold_start_guessed)
    answer = answer_of(backtest, trust, basis)
    figures = figures_of(backtest, trust, basis) | {"notes": list(answer.notes)}
    typer.echo(json.dumps(figures, indent=2, allow_nan=False) if as_json else as_text(answer))
    if report:
        # matplotlib takes a second to import.
        from warmline.cli.backtest.page import as_page

        write_output(report, as_page(answer, backtest, trust, basis))


def _prepare(
    subject: Subject, flags: BacktestFlags, cluster: ClusterFlags, source: Source, stages: _Stages
) -> tuple[Setup, Basis]:
    target, prometheus = subject.target, source.prometheus
    running = try_workload(cluster, subject.namespace, target)
    live = [replica.pod for replica in running.replicas] if isinstance(running, RunningWorkload) else []
    scope, namespace = (
        window.scope_of(source, subject.namespace, target, running),
        Scope.of(subject.namespace, source.settings),
    )
    now_s = window.now_of(source)
    if (end_s := flags.until_s or now_s) > now_s:
        refuse(f"--until: that is in the future; Prometheus's clock says {format_time(now_s)}")
    spec = subject.policy.spec if subject.policy else None
    past = _read_gateway(spec, subject, flags, source, Question(scope, end_s - flags.since_s, end_s), live)
    question, kind = _question(subject, flags, source, scope, end_s) if past is None else (past, past.server.kind)
    batching, profile, notes = read_replica(flags, subject.policy)
    flags.check_ticks(question.end_s - question.start_s)
    with ExitStack() as stack:
        on_progress = stages.begin("Reading the history")
        if question.end_s - question.start_s >= LONG_S:
            stack.enter_context(compiling_meanwhile(generates_tokens=kind.tells == "tokens"))
        if isinstance(question, Question):
            past = read_window(prometheus, question, in_slices=True)
        past = past or _refuse_for_none(subject, flags, source)
        record = read_record(prometheus, scope, (namespace, target), past, subject.slo, now_s, on_progress)
        _check_size(record, subject)
        stages.begin("Learning a replica's speed")
    # A name gives a template as the history has it, and not as a live pod's label does.
    templates = {pod: template_in_name(target, pod) for pod in past.pods}
    if record.tokens:
        replicas = learn_engines(past, templates, record, subject.slo, flags.max_num_seqs, flags.max_num_batched_tokens)
    elif kind.tells == "latency":
        replicas = learn_workers(past, subject.slo)
    else:
        replicas = learn_replicas(past, templates, subject.slo, batching, profile)
    if isinstance(past.source, Fronted) and past.source.is_count_assumed:
        notes.append(
            "Without kube-state-metrics, nothing tells how many pods ran. The replay begins when the newest became "
            "Ready, and takes the count to have been the present one since."
        )
    elif spec and spec.gateway and kind.tells != "latency":
        notes.append("The pods' own series are replayed, without the time and the failures that the gateway adds.")
    spec = subject.spec(past.server, int(record.serving.max()))
    cold_start = (
        find_cold_start(prometheus, namespace, spec, live, record.start_s, now_s)
        if flags.cold_start_s is None
        else ColdStart(flags.cold_start_s, "Fixed")
    )
    gpus = flags.gpus_per_replica or (asked_gpus(cluster, subject) if isinstance(running, RunningWorkload) else None)
    setup = Setup(spec, record, replicas, max(1.0, cold_start.duration_s), gpus or 1.0, flags.tick_s, flags.seed)
    rollouts = len(set(templates.values())) - 1
    return setup, Basis(subject, flags, end_s, cold_start, bool(gpus), rollouts, tuple(notes))


def _read_gateway(
    spec: Spec | None, subject: Subject, flags: BacktestFlags, source: Source, question: Question, live: Sequence[Pod]
) -> Window | None:
    """None unless the policy has only a gateway's series to go by."""
    if spec is None or spec.gateway is None or spec.server.kind.tells != "latency":
        return None
    preset, service = spec.gateway.preset, spec.gateway.service
    if (past := GatewayPast.of(spec.gateway, subject.namespace, source.settings)) is None:
        refuse(f"gateway.preset: {preset} is none of the presets: {', '.join(source.settings.gateways)}")
    ready_s = {pod.name: pod.start.ready_s for pod in live if pod.start.ready_s is not None}
    server = spec.server.model_copy(update={"model": ""})
    return read_fronted_window(source.prometheus, replace(question, ready_s=ready_s), server, past) or refuse(
        f"{preset} has counted no request for the service {service} in namespace {subject.namespace} in that time; "
        "check gateway.service, or lengthen --since"
    )


def _question(
    subject: Subject, flags: BacktestFlags, source: Source, scope: Scope, end_s: int
) -> tuple[Question, ServerType]:
    """Narrowed to the time that has series, which sets how finely it is read; and the server's type."""
    server = subject.policy.spec.server if subject.policy else None
    seen = survey(source.prometheus, scope, end_s - flags.since_s, end_s, server)
    if seen is None:
        _refuse_for_none(subject, flags, source)
    if server and server.type != seen.kind.name:
        refuse(f"the policy's server.type is {server.type}, and the pods have the series of {seen.kind.name}")
    flags.check_server(seen.kind)
    model, steps = (server.model, server.steps) if server else (flags.model, flags.step or ())
    if server and server.model_key not in seen.models:
        refuse(f"no pod reports the policy's model {server.model!r}; they report: {list_names(seen.models)}")
    most = _MOST_SCRAPES[seen.kind.tells]
    return Question(scope, seen.first_s, seen.last_s, model, steps, most_scrapes=most, server=server), seen.kind


def _refuse_for_none(subject: Subject, flags: BacktestFlags, source: Source) -> NoReturn:
    length = window.spell_length(flags.since_s)
    when = f"in the {length} to {format_time(flags.until_s)}" if flags.until_s else f"in the last {length}"
    window.refuse_for_no_series(source, subject.namespace, subject.target, when)


def _check_size(record: Record, subject: Subject) -> None:
    if record.requests.sum() < 1:
        refuse(f"{spell(subject.target)} had no request in that time, so there is nothing to replay; lengthen --since")
    if (peak := record.requests_per_s.max()) > MAX_REQUESTS_PER_S:
        at = format_time(record.start_s + record.step_s * int(record.requests_per_s.argmax()))
        refuse(
            f"the load was {peak:,.0f} req/s at {at}, and the simulator takes {MAX_REQUESTS_PER_S:,}; "
            "leave that time out with --since and --until"
        )
    if (requests := record.requests_per_s.sum() * record.step_s) > MAX_REQUESTS:
        refuse(f"that time had {requests:,.0f} requests, and the simulator takes {MAX_REQUESTS:,}; shorten --since")
