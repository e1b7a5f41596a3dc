"""`warmline backtest`: its flags and its progress. Everything heavy is imported once they have been read."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster, try_workload
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag, PriceFlag, ReportFlag, StepFlag, UntilFlag, option
from warmline.cli.output import check_outputs, files_of, progress_bar, say, show
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.tools.values import require_extra

if TYPE_CHECKING:
    from rich.progress import Progress

_LINES_A_REPLAY = 4


@dataclass(frozen=True)
class UsualOptions:
    slo: Annotated[str | None, option("--slo", "DURATION", "The longest that a request may take, as in 200ms.")] = None
    policy: Annotated[Path | None, option("--policy", "FILE", "A manifest, such as `warmline init` prints.")] = None
    since: Annotated[str, option("--since", "DURATION", "How far to look back, up to 31d.")] = "7d"
    until: UntilFlag = None
    price: PriceFlag = None


@dataclass(frozen=True)
class PolicyOptions:
    """The policy."""

    ttft: Annotated[str | None, option("--ttft", "DURATION", "Language model: the longest time to first token.")] = None
    tpot: Annotated[str | None, option("--tpot", "DURATION", "The longest mean time per output token.")] = None
    percentile: Annotated[
        float | None, option("--percentile", "PERCENT", "The share that must be within it: the policy's, or 99.")
    ] = None
    policy_name: Annotated[str | None, option("--policy-name", "NAME", "Which, if the manifest has several.")] = None
    model: Annotated[str | None, option("--model", "NAME", "The model that clients call, if several are busy.")] = None
    step: StepFlag = None


@dataclass(frozen=True)
class SimulationOptions:
    """The simulation."""

    profile: Annotated[
        Path | None, option("--profile", "FILE", "Triton: the newest pods' speed. By default it is learned.")
    ] = None
    model_config_file: Annotated[
        Path | None, option("--model-config", "FILE", "Triton: a config.pbtxt to take the batching settings from.")
    ] = None
    max_num_seqs: Annotated[
        int | None, option("--max-num-seqs", "N", "vLLM: the most requests that run at once. By default a range.")
    ] = None
    max_num_batched_tokens: Annotated[
        int | None, option("--max-num-batched-tokens", "N", "vLLM: the most tokens in a step. By default 2048.")
    ] = None
    cold_start: Annotated[
        str | None, option("--cold-start", "DURATION", "From a pod's creation to Ready. By default it is measured.")
    ] = None
    gpus_per_replica: Annotated[
        float | None, option("--gpus-per-replica", "N", "By default what the workload asks for, or else 1.")
    ] = None
    tick: Annotated[str, option("--tick", "DURATION", "How often Warmline decides.")] = "15s"
    runs: Annotated[
        int | None, option("--runs", "N", "How many times to replay it. By default up to 12, if the history is short.")
    ] = None
    seed: Annotated[int, option("--seed", "N", "The same seed gives the same result.")] = 0


@flag_groups
def backtest(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="deployment/NAME, with --slo or --policy; or an installed policy.")
    ],
    *,
    usual: UsualOptions,
    report: ReportFlag = None,
    as_json: JsonFlag = False,
    policy: PolicyOptions,
    simulation: SimulationOptions,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> None:
    """Show what Warmline would have done with a workload's past."""
    require_extra("sim", "backtest")
    check_outputs({"--report": report}, files_of(usual, simulation, cluster, prometheus))

    from warmline.tools.backtest.answer import answer_of
    from warmline.tools.backtest.backtest import run_backtest
    from warmline.tools.backtest.history import prepare
    from warmline.tools.backtest.subject import BacktestFlags, find_subject
    from warmline.tools.policy_file import read_policy

    flags = BacktestFlags.check(vars(usual) | vars(policy) | vars(simulation))
    given = read_policy(flags.policy, flags.policy_name) if flags.policy else None
    if given and cluster.namespace is None:
        cluster = replace(cluster, namespace=given.namespace)
    subject = find_subject(name, flags, namespace_of(cluster), given, lambda or_else: open_cluster(cluster, or_else))
    source = open_prometheus(prometheus, cluster, subject.namespace)
    running = try_workload(cluster, subject.namespace, subject.target)
    connected = None if isinstance(running, str) else open_cluster(cluster)
    with progress_bar() as progress:
        setup, basis = prepare(subject, flags, source, running, connected, _stage(progress, "Reading the history"))
        result = run_backtest(setup, _stage(progress, "Replaying it", _LINES_A_REPLAY))
    show(answer_of(result, basis), as_json, report)


def _stage(progress: "Progress", title: str, lines: int = 1) -> Callable[[float], None]:
    """A bar on a terminal. Elsewhere a line, and up to so many for a stage that is long."""
    task, said = progress.add_task(title, total=1), -1

    def update(share: float) -> None:
        nonlocal said
        progress.update(task, completed=share)
        if not sys.stderr.isatty() and said < (part := min(lines - 1, int(share * lines))):
            say(f"{title}: {part / lines:.0%}" if part else title)
            said = part

    update(0)
    return update
