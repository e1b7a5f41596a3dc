"""Triton's past demand."""

from warmline.api.spec import Server
from warmline.prometheus.promql import any_of
from warmline.servers.triton import FAILURE, ITEMS, errors_query
from warmline.signals.history.scope import NarrowScope


def own_models(scope: NarrowScope, server: Server) -> NarrowScope:
    return scope.where("model", "=~", any_of((server.model, *server.steps)))


def presence_query(scope: NarrowScope, server: Server) -> str:
    return f"count({scope.where('model', '=', server.model).select(ITEMS)})"


def demand_query(scope: NarrowScope, server: Server, window_s: int, items_per_request: float) -> str:
    # A minute without the items' series has no value, whether or not it has failures.
    own = scope.where("model", "=", server.model)
    refused = f"({_rate(own, FAILURE, window_s)} - {errors_per_s(scope, server, window_s)})"
    return f"{_rate(own, ITEMS, window_s)} + ({items_per_request:.3f} * {refused} or vector(0))"


def errors_per_s(scope: NarrowScope, server: Server, window_s: int) -> str:
    def failures(models: str, reasons: str) -> str:
        return _rate(scope.where("model", "=~", models).where("reason", "=~", reasons), FAILURE, window_s)

    return errors_query(server, failures)


def _rate(scope: NarrowScope, metric: str, window_s: int) -> str:
    # The max drops copies, from an HA pair or a second scrape job.
    return f"sum(max by({scope.pod_label},model,version,gpu_uuid,reason)(rate({scope.select(metric)}[{window_s}s])))"
