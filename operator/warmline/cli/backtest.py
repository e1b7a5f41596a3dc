"""`warmline backtest`: its flags and its progress. Everything heavy is imported once they have been read."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster, try_workload
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag, option
from warmline.cli.output import check_outputs, files_of, progress_bar, say, show
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.tools.backtest.flags import BacktestFlags
from warmline.tools.values import require_extra

if TYPE_CHECKING:
    from rich.progress import Progress

_LINES_A_REPLAY = 4


@flag_groups
def backtest(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="deployment/NAME, with --slo or --policy; or an installed policy.")
    ],
    *,
    flags: BacktestFlags,
    report: Annotated[Path | None, option("--report", "OUT.html", "Write a page with charts.")] = None,
    as_json: JsonFlag = False,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> None:
    """Show what Warmline would have done with a workload's past."""
    require_extra("sim", "backtest")
    check_outputs({"--report": report}, files_of(flags, cluster, prometheus))

    from warmline.tools.backtest.answer import answer_of
    from warmline.tools.backtest.backtest import run_backtest
    from warmline.tools.backtest.history import find_subject, prepare
    from warmline.tools.policy_file import read_policy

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
