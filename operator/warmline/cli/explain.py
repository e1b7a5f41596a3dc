"""`warmline explain`."""

import json
from contextlib import suppress
from typing import Annotated

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster
from warmline.cli.flag_groups import flag_groups
from warmline.cli.output import say, show


@flag_groups
def explain(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The policy, as kubectl get ias lists it.")],
    cluster: ClusterFlags,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Then follow it, until Ctrl-C or the policy's deletion.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON: with --watch, one object a line.")] = False,
) -> None:
    """Show why a policy's replica count is what it is."""
    from warmline.kube.one_policy import PolicyReader
    from warmline.tools.explain.answer import answer_of
    from warmline.tools.explain.read import explain_with_events, follow, policy_name, read_body

    name, namespace = policy_name(name), namespace_of(cluster)
    reader = PolicyReader(open_cluster(cluster), namespace, name)
    body = read_body(reader, namespace, name)
    told = explain_with_events(reader, body)
    if watch and as_json:
        typer.echo(json.dumps(answer_of(told).figures))
    else:
        show(answer_of(told), as_json)
    if watch:
        with suppress(KeyboardInterrupt):
            for news, latest in follow(reader, body, told, say):
                typer.echo(json.dumps(answer_of(explain_with_events(reader, latest)).figures) if as_json else news)
