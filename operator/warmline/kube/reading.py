"""Lists that come in pages, and objects that may be absent."""

from collections.abc import Iterator

from warmline.errors import InputError
from warmline.kube.transport import Body, KubeError, Transport

_PAGE, _MOST_PAGES = 500, 20


def list_all(transport: Transport, path: str, selector: str = "") -> Iterator[Body]:
    query = {"limit": str(_PAGE), "labelSelector": selector}
    for _ in range(_MOST_PAGES):
        listing = transport.call("GET", path, query=query)
        yield from listing["items"]
        if not (token := listing["metadata"].get("continue")):
            return
        query["continue"] = token


def get_if_there(transport: Transport, path: str) -> Body | None:
    try:
        return transport.call("GET", path)
    except KubeError as error:
        if error.status == 404:
            return None
        raise


def require_namespace(transport: Transport, namespace: str) -> None:
    """A list in a namespace that does not exist is only empty. One who may not read the namespace is not told."""
    try:
        transport.call("GET", f"/api/v1/namespaces/{namespace}")
    except KubeError as error:
        if error.status == 404:
            raise InputError(
                f"the cluster has no namespace {namespace}; check --namespace and --context, or use -A for all"
            ) from None
