"""`warmline replay`. Everything heavy is imported once the flags have been checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import (
    ClusterOptions,
    EngineOptions,
    JsonFlag,
    PriceFlag,
    ProfileFlag,
    ReplicaOptions,
    ReportFlag,
    TraceOptions,
    TritonOptions,
    option,
    values_and_given,
)
from warmline.cli.output import check_outputs, progress_bar, show, write_output
from warmline.errors import InputError
from warmline.tools.values import require_extra


@dataclass(frozen=True)
class CommonOptions:
    trace: Annotated[Path, option("--trace", "FILE", "Recorded traffic: rates, a row a request, or an access log.")]
    cold_start: Annotated[str, option("--cold-start", "DURATION", "From a pod's creation to Ready, as in 5m.")]
    profile: ProfileFlag = None
    price: PriceFlag = None
    compare: Annotated[bool, option("--compare", None, "Add other autoscalers, each tuned on this trace.")] = False
    report: ReportFlag = None
    as_json: JsonFlag = False


@dataclass(frozen=True)
class RunOptions:
    """The run."""

    policy_name: Annotated[
        str | None, option("--policy-name", "NAME", "Which policy, if the manifest has several.")
    ] = None
    start: Annotated[
        str | None, option("--start", "TIME", "When the trace starts, for schedules, as in 2025-01-30T08:00+01:00.")
    ] = None
    initial_replicas: Annotated[
        int | None, option("--initial-replicas", "N", "By default, enough for the trace's start.")
    ] = None
    balancing: Annotated[
        Literal["random", "round-robin", "least-requests"] | None,
        option("--balancing", None, "Triton: how requests are spread over the pods. By default at random."),
    ] = None
    client_timeout: Annotated[
        str | None, option("--client-timeout", "DURATION", "Triton: a client gives up after this long.")
    ] = None
    timeline: Annotated[Path | None, option("--timeline", "OUT.csv", "Write a row for each decision.")] = None


@contextmanager
def simulating() -> Iterator[Callable[[str, float | None], None]]:
    """Gives a function that shows the simulation's progress on a terminal."""
    with progress_bar() as bar:
        task = bar.add_task("Simulating", total=None)
        try:
            yield lambda text, done: bar.update(
                task, description=text, completed=done, total=None if done is None else 1
            )
        except MemoryError:
            raise InputError("there is too little memory to simulate so large a fleet; scale the load down") from None


@flag_groups
def replay(
    policy: Annotated[Path, typer.Argument(metavar="POLICY.yaml", help="A manifest with an InferenceAutoscaler.")],
    common: CommonOptions,
    run: RunOptions,
    replica: ReplicaOptions,
    triton: TritonOptions,
    engine: EngineOptions,
    cluster: ClusterOptions,
    trace_file: TraceOptions,
) -> None:
    """Simulate a policy on recorded traffic, with no cluster.

    \b
    warmline replay policy.yaml --trace day.csv --profile resnet.json --cold-start 5m
    """
    require_extra("sim", "replay")
    from warmline.tools.replay.flags import ReplayFlags

    values, given = values_and_given(common, run, replica, triton, engine, cluster, trace_file)
    flags = ReplayFlags.check(values | {"policy": policy}, given)
    check_outputs({"--timeline": run.timeline, "--report": common.report}, {"the policy": policy} | flags.inputs)

    from warmline.tools.replay.run import run_replay

    with simulating() as on_progress:
        summary = run_replay(flags, on_progress)
    show(summary.answer(), common.as_json, common.report)
    if run.timeline:
        write_output(run.timeline, summary.timeline_csv())
