"""Reads the policy, prints its explanation, and follows it."""

import json
import re
import time
from contextlib import suppress

import typer

from warmline.api.base import GROUP, KIND, PLURAL, SHORT_NAME
from warmline.cli.cluster import ClusterFlags, fix_for, namespace_of, open_cluster
from warmline.cli.errors import refuse
from warmline.cli.explain.figures import as_figures
from warmline.cli.explain.text import as_news, as_text
from warmline.cli.text import printable
from warmline.controller.policy import read_policy
from warmline.kube.one_policy import PolicyReader
from warmline.kube.transport import Body, KubeError
from warmline.tools.explain.explanation import Explanation, explain_policy
from warmline.wording import listed

_KIND = rf"(?i:{SHORT_NAME}|{PLURAL}|{KIND})(?:\.{re.escape(GROUP)})?"


def run_explain(given: str, flags: ClusterFlags, *, watch: bool, as_json: bool) -> None:
    found = re.fullmatch(rf"(?:{_KIND}/)?([a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?)", given)
    if found is None:
        refuse(f"{given[:100]!r} is not a policy's name; kubectl get ias lists them")
    name, namespace = found[1], namespace_of(flags)
    reader = PolicyReader(open_cluster(flags), namespace, name)
    try:
        body = reader.read()
    except KubeError as error:
        refuse(_why_unread(error, reader, namespace, name))
    explanation = _explain(reader, body)
    if as_json:
        typer.echo(json.dumps(as_figures(explanation), indent=None if watch else 2))
    else:
        typer.echo(as_text(explanation))
    if watch:
        try:
            with suppress(KeyboardInterrupt):
                _follow(reader, body, explanation, as_json)
        except KubeError as error:
            fix = fix_for(error, f"list and watch {PLURAL}")
            refuse(f"cannot watch policy {name} in namespace {namespace}: {error}; {fix}")


def _follow(reader: PolicyReader, body: Body, shown: Explanation, as_json: bool) -> None:
    _note("Watching; Ctrl-C ends it.")
    is_cut_off = False
    for seen in reader.follow(body["metadata"]["uid"]):
        if isinstance(seen, KubeError):
            if not is_cut_off:
                _note(f"Cut off: {seen}. Trying again.")
            is_cut_off = True
            continue
        if is_cut_off:
            _note("Connected again.")
        is_cut_off = False
        now = explain_policy(read_policy(seen), (), time.time())
        if news := as_news(now, shown):
            typer.echo(json.dumps(as_figures(_explain(reader, seen))) if as_json else news)
        shown = now
    _note(f"Policy {shown.name} was deleted.")


def _explain(reader: PolicyReader, body: Body) -> Explanation:
    events: list[Body] = []
    # Without them, the status still has the last changes of the count.
    with suppress(KubeError):
        events = reader.events(body["metadata"]["uid"])
    return explain_policy(read_policy(body), events, time.time())


def _note(text: str) -> None:
    typer.echo(printable(text), err=True)


def _why_unread(error: KubeError, reader: PolicyReader, namespace: str, name: str) -> str:
    if error.status != 404:
        return f"cannot read policy {name} in namespace {namespace}: {error}; {fix_for(error, f'get {PLURAL}')}"
    missing = f"there is no policy {name} in namespace {namespace}"
    try:
        others = {each["metadata"]["name"]: each["spec"]["scaleTargetRef"]["name"] for each in reader.neighbours()}
    except KubeError as listing:
        if listing.status == 404:
            return f"Warmline is not installed in this cluster, which has no kind {KIND}; check --context"
        others = {}
    if scaling := [policy for policy, target in others.items() if target == name]:
        return f"{missing}; the workload of that name has the policy {scaling[0]}"
    if others:
        return f"{missing}; it has {listed(others, 5)}"
    return f"{missing}; check --namespace, or run kubectl get ias --all-namespaces"
