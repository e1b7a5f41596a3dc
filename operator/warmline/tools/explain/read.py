"""Reads a policy from the cluster, once or as it changes."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from warmline.api.base import GROUP, KIND, PLURAL, SHORT_NAME
from warmline.controller.policy import read_policy
from warmline.errors import InputError
from warmline.kube.one_policy import PolicyReader
from warmline.kube.transport import Body, KubeError
from warmline.tools.explain.answer import as_news
from warmline.tools.explain.explanation import Explanation
from warmline.wording import listed

_KIND = rf"(?i:{SHORT_NAME}|{PLURAL}|{KIND})(?:\.{re.escape(GROUP)})?"


def policy_name(given: str) -> str:
    """It may have its kind in front, as kubectl prints it."""
    found = re.fullmatch(rf"(?:{_KIND}/)?([a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?)", given)
    if found is None:
        raise InputError(f"{given[:100]!r} is not a policy's name; kubectl get ias lists them")
    return found[1]


def read_body(reader: PolicyReader, namespace: str, name: str) -> Body:
    try:
        return reader.read()
    except KubeError as error:
        raise InputError(_why_unread(error, reader, namespace, name)) from None


def explain_with_events(reader: PolicyReader, body: Body) -> Explanation:
    events: list[Body] = []
    # Without them, the status still has the last changes of the count.
    with suppress(KubeError):
        events = reader.events(body["metadata"]["uid"])
    return Explanation(read_policy(body), events, time.time())


def follow(
    reader: PolicyReader, body: Body, shown: Explanation, say: Callable[[str], None]
) -> Iterator[tuple[str, Body]]:
    """What is new at each change, with the policy, until that is deleted. `say` is told of the connection."""
    say("Watching; Ctrl-C ends it.")
    is_cut_off = False
    try:
        for seen in reader.follow(body["metadata"]["uid"]):
            was_cut_off, is_cut_off = is_cut_off, isinstance(seen, KubeError)
            if is_cut_off != was_cut_off:
                say(f"Lost the connection: {seen}. Trying again." if is_cut_off else "Connected again.")
            if not isinstance(seen, KubeError):
                now = Explanation(read_policy(seen), (), time.time())
                if news := as_news(now, shown):
                    yield news, seen
                shown = now
    except KubeError as error:
        fix = error.fix(f"list and watch {PLURAL}")
        raise InputError(f"cannot watch policy {shown.name} in namespace {shown.namespace}: {error}; {fix}") from None
    say(f"Policy {shown.name} was deleted.")


def _why_unread(error: KubeError, reader: PolicyReader, namespace: str, name: str) -> str:
    if error.status != 404:
        return f"cannot read policy {name} in namespace {namespace}: {error}; {error.fix(f'get {PLURAL}')}"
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
