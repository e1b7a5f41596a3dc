"""The replica to simulate for a server that tells only its latency, fitted as the operator fits it."""

import math

from warmline.api.spec import Slo
from warmline.core.means import Means
from warmline.core.models.workers import fit_workers
from warmline.prometheus.window.read import Window
from warmline.prometheus.window.survey import WindowError
from warmline.sim.server import ServerModel
from warmline.tools.backtest.replica import Replicas, distinct, end_of

_NOTE = (
    "Its series tell only the latency, so a replica is simulated as workers that each take one request at a time, "
    "and equally long over each."
)
_LOAD_BANDS_A_DOUBLING = 4


def learn_workers(window: Window, slo: Slo) -> Replicas:
    bands: dict[int, Means] = {}
    for load in (load for past in window.pods.values() for load in past.models[window.server.model].loads):
        if load.requests > 0 and not load.has_lost_work:
            band = round(_LOAD_BANDS_A_DOUBLING * math.log2(load.requests / load.duration_s))
            old = bands.get(band, Means())
            duration_s, requests = old.duration_s + load.duration_s, old.requests + load.requests
            compute_s = old.compute_s + load.requests * load.mean_latency_s
            bands[band] = Means(duration_s, requests, requests, requests, compute_s=compute_s)
    if (fitted := fit_workers(list(bands.values()))) is None:
        raise WindowError("a replica's speed cannot be learned from so few requests; lengthen --since")
    servers = (ServerModel(0.0, service_s, 1, workers) for workers, service_s in {fitted.weakest, fitted.likely})
    return Replicas(distinct([end_of(server, 1.0, 1, slo, 0.0) for server in servers]), 1.0, 0.0, 1, True, (_NOTE,))
