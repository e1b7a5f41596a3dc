"""A simulated pod's scrapes, under the names, labels and units that its server would give them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warmline.api.spec import Server
from warmline.servers.reading.scrapes import RawSample
from warmline.servers.reading.server import Labels
from warmline.servers.reading.triton_counters import (
    BATCHES,
    COMPUTE_US,
    FAILURE,
    ITEMS,
    PENDING,
    QUEUE_US,
    REQUEST_US,
    SUCCESS,
    SUMMARY_US,
)
from warmline.sim import layout
from warmline.sim.fleet import Fleet
from warmline.sim.trace import Floats

US_PER_S = 1e6

# Its time in the simulation, and its samples.
RawScrape = tuple[float, list[RawSample]]


class Column(NamedTuple):
    """One series, and where a fleet's scrape holds it."""

    metric: str
    labels: Labels
    place: int
    factor: float = 1.0


class Series:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._metrics, self._labels, places, factors = zip(*columns, strict=True)
        self._places, self._factors = np.array(places), np.array(factors)

    def read(self, scrapes: Floats) -> list[RawScrape]:
        """`scrapes` has one for each pod, which starts with its time."""
        if not len(scrapes):
            return []
        rows = scrapes.reshape(len(scrapes), -1)
        values = (self._in_seconds(rows)[:, self._places] * self._factors).tolist()
        samples = [list(zip(self._metrics, self._labels, row, strict=True)) for row in values]
        return list(zip(rows[:, 0].tolist(), samples, strict=True))

    def _in_seconds(self, rows: Floats) -> Floats:
        """For a fleet that keeps some times in another form."""
        return rows


class TritonSeries(Series):
    """The steps of an ensemble are not simulated apart, so the first does all of the work."""

    def __init__(self, server: Server, fleet: Fleet) -> None:
        # Bin -1 is a summary without requests, which Triton gives as NaN.
        self._bin_middles_s = np.append(fleet.bin_middles_s, np.nan)
        unqueued = (QUEUE_US, PENDING) if server.steps else ()
        super().__init__(
            [
                column._replace(factor=0.0) if index > 1 or (index == 0 and column.metric in unqueued) else column
                for index, model in enumerate((server.model, *server.steps))
                for column in _triton_columns(model, fleet.quantiles.tolist())
            ]
        )

    def _in_seconds(self, rows: Floats) -> Floats:
        bins = rows[:, layout.FIRST_QUANTILE :].astype(np.int64)
        return np.hstack((rows[:, : layout.FIRST_QUANTILE], self._bin_middles_s[bins])) if bins.size else rows


def _triton_columns(model: str, quantiles: Sequence[float]) -> list[Column]:
    labels = {"model": model, "version": "1"}
    return [
        Column(SUCCESS, labels, layout.REQUESTS),
        Column(FAILURE, labels | {"reason": "REJECTED"}, layout.FAILURES),
        Column(FAILURE, labels | {"reason": "CANCELED"}, layout.CANCELLATIONS),
        Column(FAILURE, labels | {"reason": "BACKEND"}, layout.INVALID),
        Column(ITEMS, labels, layout.REQUESTS),
        Column(BATCHES, labels, layout.BATCHES),
        Column(REQUEST_US, labels, layout.LATENCY_S, US_PER_S),
        Column(QUEUE_US, labels, layout.QUEUE_S, US_PER_S),
        Column(COMPUTE_US[1], labels, layout.COMPUTE_S, US_PER_S),
        Column(PENDING, labels, layout.PENDING),
        *(
            Column(SUMMARY_US, labels | {"quantile": str(quantile)}, place, US_PER_S)
            for place, quantile in enumerate(quantiles, layout.FIRST_QUANTILE)
        ),
    ]
