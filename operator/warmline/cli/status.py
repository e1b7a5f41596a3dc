"""`warmline status`."""

import json
import math
import shutil
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from warmline.cli.cluster import AllNamespacesFlag, ClusterFlags, open_cluster, scope_of
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import option
from warmline.cli.output import say
from warmline.errors import InputError

_WIDTH = 120


@flag_groups
def status(
    *,
    all_namespaces: AllNamespacesFlag = False,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Show it again every few seconds, until Ctrl-C.")
    ] = False,
    price: Annotated[
        float | None, option("--price", "PRICE", "The price of a GPU-hour. By default, each policy's own.")
    ] = None,
    as_json: Annotated[bool, option("--json", None, "Print JSON: with --watch, one object a line.")] = False,
    cluster: ClusterFlags,
) -> None:
    """Show every policy at a glance, worst first.

    It shows whether each SLO is met, what needs attention, and the GPU-hours saved.

    \b
    warmline status -A
    """
    from warmline.tools.report.text import as_text
    from warmline.tools.status.answer import answer_of
    from warmline.tools.status.read import read_policies, watch_policies

    if price is not None and not (math.isfinite(price) and 0 <= price <= 1e9):
        raise InputError(f"--price: {price:g} is not a price; give the price of one GPU for one hour, as in 2.5")
    namespace, transport = scope_of(cluster, all_namespaces), open_cluster(cluster).transport
    is_terminal = sys.stdout.isatty()
    with suppress(*[KeyboardInterrupt] * watch):
        for policies in watch_policies(transport, namespace, say) if watch else [read_policies(transport, namespace)]:
            answer = answer_of(policies, namespace, price, time.time())
            if as_json:
                typer.echo(json.dumps(answer.figures, indent=None if watch else 2, allow_nan=False))
                continue
            width, height = shutil.get_terminal_size() if is_terminal else (_WIDTH, 0)
            text = as_text(answer, min(_WIDTH, width), is_terminal)
            if watch:
                lines = [f"{answer.figures['time']}  Ctrl-C ends the watch.", *text.split("\n"), ""]
                # The worst policies are at the top, and must not scroll away.
                if is_terminal and len(lines) > height - 2:
                    lines[max(1, height - 3) :] = ["... Run it without --watch to see the rest."]
                text = "\x1b[H\x1b[J" * is_terminal + "\n".join(lines)
            typer.echo(text)
