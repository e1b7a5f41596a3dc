"""Lists the policies of a namespace or of the cluster, once or again and again."""

import time
from collections.abc import Callable, Iterator

from warmline.api.base import GROUP, KIND, PLURAL, VERSION
from warmline.controller.policy import Policy, read_policy
from warmline.errors import InputError
from warmline.kube.reading import list_all, require_namespace
from warmline.kube.transport import KubeError, Transport

REFRESH_S = 5.0
# A large fleet is listed less often, so that a watch takes at most this share of the time.
_BUSY_SHARE = 0.1


def read_policies(transport: Transport, namespace: str | None) -> list[Policy]:
    try:
        policies = _list(transport, namespace)
    except KubeError as error:
        raise _unread(error, namespace) from None
    if namespace and not policies:
        require_namespace(transport, namespace)
    return policies


def watch_policies(transport: Transport, namespace: str | None, say: Callable[[str], None]) -> Iterator[list[Policy]]:
    """Never ends. `say` is told when the connection is lost, and when it is back."""
    yield read_policies(transport, namespace)
    is_cut_off, took_s = False, 0.0
    while True:
        time.sleep(max(REFRESH_S, took_s / _BUSY_SHARE))
        started_s = time.monotonic()
        try:
            policies = _list(transport, namespace)
        except KubeError as error:
            if not error.is_transient:
                raise _unread(error, namespace) from None
            if not is_cut_off:
                say(f"Lost the connection, so the figures above are out of date: {error}. Trying again.")
            is_cut_off, took_s = True, 0.0
            continue
        if is_cut_off:
            say("Connected again.")
        is_cut_off, took_s = False, time.monotonic() - started_s
        yield policies


def _list(transport: Transport, namespace: str | None) -> list[Policy]:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return list(map(read_policy, list_all(transport, f"/apis/{GROUP}/{VERSION}{scope}/{PLURAL}")))


def _unread(error: KubeError, namespace: str | None) -> InputError:
    if error.status == 404:
        return InputError(
            f"Warmline is not installed in this cluster, which has no kind {KIND}; "
            "install the chart (docs/install.md), or check --context"
        )
    where = f"namespace {namespace}" if namespace else "all namespaces"
    return InputError(f"cannot list the policies in {where}: {error}; {error.fix(f'list {PLURAL} in {where}')}")
