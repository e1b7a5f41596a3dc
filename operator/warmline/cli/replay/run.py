"""Runs `warmline replay` once its flags are known to be sound."""

import math
from collections.abc import Callable
from dataclasses import replace

import typer
from rich.progress import Progress

from warmline.api.spec import Spec
from warmline.cli.answer import as_text
from warmline.cli.errors import refuse
from warmline.cli.outputs import write_output
from warmline.cli.progress import progress_bar
from warmline.cli.replay.flags import ReplayFlags
from warmline.cli.replay.notes import notes_on
from warmline.cli.replay.scenario import build_scenario, warmline_for
from warmline.cli.replica import engine, triton_replica
from warmline.cli.traffic import TOO_LARGE, read_traffic
from warmline.sim.compare import rivals_in, tuned_entry, warmline_entry
from warmline.sim.llm.model import EngineModel
from warmline.sim.replay import AnyScenario, Scenario, replay
from warmline.sim.server import Balancer, Clients, ServerModel
from warmline.sim.trace import Trace
from warmline.tools.policy_file import read_policy
from warmline.tools.report.figures import as_csv, as_json
from warmline.tools.report.summary import Summary
from warmline.tools.traces import InputError


def run_replay(flags: ReplayFlags) -> None:
    try:
        with progress_bar() as progress:
            summary = _summarise(flags, progress)
    except InputError as error:
        refuse(*str(error).splitlines())
    except MemoryError:
        refuse(TOO_LARGE)
    # Printed first, so that a full disk does not lose a long run's result.
    typer.echo(as_json(summary) if flags.as_json else as_text(summary.answer))
    if flags.timeline:
        write_output(flags.timeline, as_csv(summary))
    if flags.report:
        # matplotlib takes a second to import.
        from warmline.tools.report.page import as_html

        write_output(flags.report, as_html(summary.answer, f"Warmline replay: {summary.policy_name}"))


def _summarise(flags: ReplayFlags, progress: Progress) -> Summary:
    task = progress.add_task("Reading the trace", total=None)
    policy = read_policy(flags.policy, flags.policy_name)
    spec = policy.spec
    server, server_notes = _server(flags, spec)
    repeated_by = "with --compare" if flags.compare else ""
    traffic = read_traffic(flags, flags.trace, has_tokens=spec.server.generates_tokens, repeated_by=repeated_by)
    scenario = build_scenario(flags, spec, server, traffic, flags.initial_replicas)
    if isinstance(scenario, Scenario):
        clients = Clients(timeout_s=flags.client_timeout_s or math.inf)
        scenario = replace(scenario, balancer=Balancer(flags.balancing or "random"), clients=clients)
    contestant = warmline_for(spec, flags.tick_s, _epoch_s(flags, spec, traffic.recorded))
    notes = traffic.notes + notes_on(scenario, spec, flags.compare) + server_notes
    peers = rivals_in(scenario) if flags.compare else ()
    steps = 1 + len(peers)

    def show(step: int, description: str) -> Callable[[float], None]:
        return lambda share: progress.update(task, description=description, completed=step + share, total=steps)

    progress.update(task, description="Preparing the simulator")
    on_progress = show(0, "Replaying under Warmline")
    played: AnyScenario = scenario
    result = replay(
        played,
        contestant,
        keep_timeline=bool(flags.timeline or flags.report),
        on_progress=lambda done_s: on_progress(done_s / scenario.trace.duration_s),
    )
    warmline = warmline_entry(scenario, result)
    rivals = [tuned_entry(peer, scenario, show(step, f"Tuning {peer.title}")) for step, peer in enumerate(peers, 1)]
    if warmline.result.requests == 0:
        notes.append("No request arrived, so the attainment says nothing.")
    return Summary(
        policy.name, typer.format_filename(flags.trace.name), scenario, flags.tick_s, warmline, rivals, notes
    )


def _server(flags: ReplayFlags, spec: Spec) -> tuple[ServerModel | EngineModel, list[str]]:
    if spec.server.generates_tokens:
        why = f"the policy's is {spec.server.type}"
        flags.refuse(f"for server.type triton, and {why}", "--balancing", "--client-timeout")
        return engine(flags, why)
    replica = triton_replica(flags, f"the policy's server.type is {spec.server.type}")
    return replica.server, replica.notes


def _epoch_s(flags: ReplayFlags, spec: Spec, recorded: Trace) -> float:
    if not spec.schedules:
        return 0.0
    if (epoch_s := flags.start_s or recorded.epoch_s) is None:
        raise InputError(
            f"{flags.trace}: the policy has schedules, and the trace has no dates; "
            "say when it starts, as in --start 2025-01-30T08:00+01:00"
        )
    return epoch_s
