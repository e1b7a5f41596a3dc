"""Runs `warmline replay` once its flags are known to be sound."""

import sys
from collections.abc import Callable
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from warmline.api.spec import Mode, Spec
from warmline.cli.errors import refuse
from warmline.cli.replay_flags import ReplayFlags
from warmline.cli.replay_scenario import build_scenario, notes_on
from warmline.sim.compare import RIVALS, Entry, tuned_entry, warmline_entry
from warmline.sim.policy_file import read_policy
from warmline.sim.replay import Scenario, replay
from warmline.sim.report.plain import as_csv, as_json, as_text
from warmline.sim.report.summary import Summary
from warmline.sim.traces import InputError, read_trace
from warmline.sim.warmline_contestant import Warmline


def run_replay(flags: ReplayFlags) -> None:
    try:
        with _progress_bar() as progress:
            summary = _summarise(flags, progress)
    except InputError as error:
        refuse(*str(error).splitlines())
    # Printed first, so that a full disk does not lose a long run's result.
    typer.echo(as_json(summary) if flags.as_json else as_text(summary))
    if flags.timeline:
        _write(flags.timeline, as_csv(summary.warmline.result.timeline))
    if flags.report:
        # matplotlib takes a second to import.
        from warmline.sim.report.page import as_html

        _write(flags.report, as_html(summary))


def _progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description:<28}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
        redirect_stdout=False,
    )


def _summarise(flags: ReplayFlags, progress: Progress) -> Summary:
    task = progress.add_task("Reading the trace", total=None)
    steps = 1 + len(RIVALS) * flags.compare

    def show(step: int, description: str) -> Callable[[float], None]:
        return lambda share: progress.update(task, description=description, completed=step + share, total=steps)

    policy = read_policy(flags.policy, flags.policy_name)
    recorded = read_trace(flags.trace, flags.trace_options)
    scenario = build_scenario(flags, policy.spec, recorded)
    progress.update(task, description="Preparing the simulator")
    warmline = _run_warmline(flags, policy.spec, scenario, show(0, "Replaying under Warmline"))
    rivals = [
        tuned_entry(peer, scenario, show(step, f"Tuning {peer.title}"))
        for step, peer in enumerate(RIVALS if flags.compare else (), 1)
    ]
    notes = notes_on(scenario, policy.spec, recorded)
    if warmline.result.requests == 0:
        notes.append("No request arrived, so the attainment says nothing.")
    return Summary(
        policy.name, typer.format_filename(flags.trace.name), scenario, flags.tick_s, warmline, rivals, notes
    )


def _run_warmline(flags: ReplayFlags, spec: Spec, scenario: Scenario, on_progress: Callable[[float], None]) -> Entry:
    result = replay(
        scenario,
        Warmline(spec.model_copy(update={"mode": Mode.ACTIVE}), flags.tick_s),
        keep_timeline=bool(flags.timeline or flags.report),
        on_progress=lambda done_s: on_progress(done_s / scenario.trace.duration_s),
    )
    return warmline_entry(scenario, result)


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        refuse(f"cannot write {path}: {error.strerror}")
    typer.echo(f"Wrote {path}", err=True)
