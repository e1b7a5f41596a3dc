"""Pods' past scrapes, from the very query that a tick makes."""

import math
from collections import defaultdict
from collections.abc import Mapping

from warmline.servers.server import Scrape
from warmline.servers.types import SERVER_TYPES
from warmline.signals.history.scope import NarrowScope
from warmline.signals.prometheus import Prometheus

# By pod name, then by the time of the step that saw it.
Scrapes = Mapping[str, Mapping[float, Scrape]]


def read_scrapes(
    prometheus: Prometheus, scope: NarrowScope, type_name: str, start_s: float, end_s: float, step_s: int
) -> Scrapes:
    server_type = SERVER_TYPES[type_name]
    stamps = f"max by({scope.pod_label})(timestamp({scope.select(server_type.HEARTBEAT_METRIC)}))"
    answer = prometheus.query_range(f"{server_type.query(scope)} or {stamps}", start_s, end_s, step_s)
    stamps_s: dict[tuple[str, float], float] = {}
    models: defaultdict[tuple[str, float], dict[str, dict[tuple[str, str], float]]] = defaultdict(dict)
    for labels, times_s, values in answer:
        pod = labels.get(scope.pod_label, "")
        filed = server_type.file_under(labels["__name__"], labels) if "__name__" in labels else None
        for at_s, value in zip(times_s.tolist(), values.tolist(), strict=True):
            if not math.isfinite(value):
                continue
            if filed is None:
                stamps_s[pod, at_s] = value
            else:
                models[pod, at_s].setdefault(filed[0], {})[filed[1]] = value
    scrapes: defaultdict[str, dict[float, Scrape]] = defaultdict(dict)
    for (pod, at_s), stamp_s in stamps_s.items():
        scrapes[pod][at_s] = Scrape(stamp_s, models[pod, at_s])
    return scrapes
