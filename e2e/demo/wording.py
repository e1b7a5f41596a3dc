"""Figures as the views and the summary write them."""

import math

from e2e.demo.watch import Moment


def clock(elapsed_s: float) -> str:
    minutes, seconds = divmod(int(elapsed_s), 60)
    return f"{minutes}:{seconds:02}"


def latency(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    return "failing" if math.isinf(seconds) else f"{seconds * 1000:,.0f} ms"


def replicas(moment: Moment) -> str:
    starting = moment.replicas - moment.ready_replicas
    return f"{moment.ready_replicas} ready" + (f", {starting} starting" if starting else "")
