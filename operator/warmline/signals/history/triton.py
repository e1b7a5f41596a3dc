"""Triton's past demand."""

from warmline.api.spec import Server
from warmline.prometheus.promql import any_of
from warmline.servers.triton import FAILURE, ITEMS
from warmline.signals.history.scope import NarrowScope


def own_models(scope: NarrowScope, server: Server) -> NarrowScope:
    return scope.where("model", "=~", any_of((server.model, *server.steps)))


def presence_query(scope: NarrowScope, server: Server) -> str:
    return f"count({scope.where('model', '=', server.model).select(ITEMS)})"


def demand_query(scope: NarrowScope, server: Server, window_s: int, items_per_request: float) -> str:
    def rate(metric: str) -> str:
        selector = scope.where("model", "=", server.model).select(metric)
        # The max drops copies, from an HA pair or a second scrape job.
        return f"sum(max by({scope.pod_label},version,gpu_uuid,reason)(rate({selector}[{window_s}s])))"

    # A minute without the items' series has no value, whether or not it has failures.
    return f"{rate(ITEMS)} + ({items_per_request:.3f} * {rate(FAILURE)} or vector(0))"
