"""Batch times from perf_analyzer's CSV, which has neither the client's batch size nor the server's."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from warmline.errors import InputError
from warmline.tools.profile.flags import MAX_BATCH
from warmline.tools.profile.format import MAX_SECONDS, Breakdown, Point, Stages
from warmline.tools.profile.readers.common import (
    BATCH,
    HARDWARE,
    MODEL,
    Reading,
    ReadOptions,
    bare_name,
    only_value,
    read_times_s,
    read_within,
    refuse_mixed_runs,
)
from warmline.tools.table import Column, DecimalMark, Table, words_of
from warmline.wording import listed

# Figures from one run's windows that are within this ratio count as the same.
_NOISE = 1.15
_LOAD = "concurrency|request rate"
_STAGES = {
    "queue_s": "Server Queue",
    "input_s": "Server Compute Input",
    "compute_s": "Server Compute Infer",
    "output_s": "Server Compute Output",
}
_CLIENT = ("Client Send", "Client Recv")
_REST = (*_CLIENT, "Network+Server Send/Recv", "Server Cache Hit", "Server Cache Miss")
_ITS_OWN = re.compile(
    r"(client|server|network|response|request per|inferences) |p\d+ latency|(avg|max|total) (gpu|lat)"
)


@dataclass(frozen=True, slots=True)
class Row:
    # Requests in flight, or else requests a second.
    is_concurrency: bool
    load: float
    items_per_s: float
    # Only where the user added a column for it.
    client_batch: float | None
    # By the columns that the table has.
    times_s: dict[str, float]

    def sum_s(self, *names: str) -> float:
        return sum(self.times_s.get(name, 0.0) for name in names)

    @property
    def stages(self) -> Stages:
        times_s = {stage: self.times_s[name] for stage, name in _STAGES.items() if name in self.times_s}
        times_s["rest_s"] = min(self.sum_s(*_REST), MAX_SECONDS)
        return Stages(**{stage: round(time_s, 9) for stage, time_s in times_s.items()})

    @property
    def server_s(self) -> float:
        """Each request is charged its whole batch's time. 0 without the server's statistics."""
        return self.sum_s("Server Compute Input", "Server Compute Infer", "Server Compute Output")

    @property
    def latency_s(self) -> float:
        """At the client. 0 for a step of an ensemble, which the client does not see."""
        is_whole = {"Server Compute Infer", "Network+Server Send/Recv"} <= self.times_s.keys()
        if is_whole and self.sum_s(*_CLIENT, "p50 latency"):
            return self.sum_s("Avg latency") or self.sum_s(*_STAGES.values(), *_REST)
        return self.sum_s("Avg latency") or self.sum_s("p50 latency")

    @property
    def load_in_words(self) -> str:
        return f"concurrency {self.load:g}" if self.is_concurrency else f"{self.load:g} requests/s"


def is_perf_table(table: Table) -> bool:
    own = table.named("client send|server queue|server compute infer")
    return bool(own or (table.named("inferences per second") and table.named(_LOAD)))


def read_perf_analyzer(table: Table, steps: Mapping[str, Table], options: ReadOptions) -> Reading:
    """`steps` are an ensemble's, by their models."""
    every_row = _read_rows(table, options.decimal)
    if not (rows := [row for row in every_row if row.items_per_s > 0]):
        raise InputError(f"{table.source}: no request was answered, as Inferences/Second is 0; measure for longer")
    reading = Reading([], model=only_value(table, MODEL), hardware=only_value(table, HARDWARE))
    if len(rows) < len(every_row):
        reading.notes.append("Rows in which no request was answered are left out.")
    sized = list(zip(rows, _client_batches(rows, table.source, options, reading.notes), strict=True))
    if timed := [(row, size) for row, size in sized if row.server_s > 0]:
        _add_server_times(timed, options.instances, reading)
    else:
        _add_client_times(sized, table.source, reading)

    step_rows = {name: {row.load: row for row in _read_rows(step, options.decimal)} for name, step in steps.items()}
    for row, size in timed:
        own = {name: by_load[row.load].stages for name, by_load in step_rows.items() if row.load in by_load}
        load = row.load_in_words + (f", batch {size:g}" if size > 1 else "")
        reading.breakdowns.append(Breakdown(load=load, stages=row.stages, steps=own))
    if steps:
        reading.notes.append(
            "This is an ensemble, whose steps batch and overlap on their own. To plan a step, profile its file."
        )
    if table.named("response throughput"):
        reading.notes.append("The model is decoupled, so the server's times may not cover a request's responses.")
    return reading


def _client_batches(rows: Sequence[Row], source: str, options: ReadOptions, notes: list[str]) -> list[float]:
    if all(row.client_batch for row in rows):
        if options.client_batch_size:
            raise InputError(f"{source}: a column gives the batch size; leave out --client-batch-size")
        return [row.client_batch or 1.0 for row in rows]
    if options.client_batch_size:
        return [options.client_batch_size] * len(rows)
    lacks, fix = "The file lacks the client's batch size (-b).", "If that is wrong, give --client-batch-size."
    # A step's file has no time at the client, and Little's law does not hold for a part of the loop.
    if not all(row.latency_s for row in rows):
        notes.append(f"{lacks} It is taken as 1. {fix}")
        return [1.0] * len(rows)
    if rows[0].is_concurrency:
        # Little's law: items in flight are throughput times latency.
        guesses = [row.items_per_s * row.latency_s / row.load for row in rows]
        middle = median(guesses)
        is_one_run = len({row.load for row in rows}) == len(rows) and max(guesses) < 1.5 * min(guesses)
        guesses = [middle] * len(rows) if is_one_run else guesses
    else:
        # The server falls behind the higher rates, so the best ratio is the true one.
        guesses = [max(row.items_per_s / row.load for row in rows)] * len(rows)
    sizes = [_whole(guess) for guess in guesses]
    notes.append(f"{lacks} By the throughput, it was {listed(f'{size:g}' for size in sorted(set(sizes)))}. {fix}")
    return sizes


def _whole(guess: float) -> float:
    guess = min(max(guess, 1), MAX_BATCH)
    # The client's own pauses make the guess a little low, and powers of two are what people try.
    power = 2.0 ** round(math.log2(guess))
    return power if abs(guess / power - 1) < 0.05 else float(round(guess))


def _add_server_times(rows: Sequence[tuple[Row, float]], instances: int | None, reading: Reading) -> None:
    lightest_s: dict[float, float] = {}
    worked_out, unknown = False, []
    for row, size in rows:
        alone_s = lightest_s.setdefault(size, row.server_s)
        # Little's law again. It is the mean batch while the instances are never idle, and less than that otherwise.
        running = row.items_per_s * row.server_s / (instances or 1)
        if running > _NOISE * size and not (row.is_concurrency and row.load == 1) and not row.sum_s("Server Cache Hit"):
            batch, worked_out = min(round(running, 2), MAX_BATCH), True
        elif row.server_s <= _NOISE * alone_s:
            batch = size
            # A wait that is the batcher's own delay leaves the instance idle.
            is_backed_up = row.sum_s("Server Queue") > 1.5 * row.server_s and running > size / _NOISE
            reading.runs_alone |= is_backed_up and not row.sum_s("Server Cache Hit")
        else:
            unknown.append(row.load_in_words)
            continue
        reading.points.append(Point(batch_size=batch, latency_s=min(max(row.server_s, 1e-9), MAX_SECONDS)))
    if worked_out:
        reading.instances, reading.runs_alone = instances or 1, False
        served_by = f"{instances} instances" if (instances or 1) > 1 else "one instance"
        reading.notes.append(
            f"The file lacks the server's batch sizes. They are taken as throughput times compute time on {served_by}, "
            "which is too low if it idled." + ("" if instances else " If there were more, give --instances.")
        )
    if unknown:
        reading.notes.append(
            f"Not in the fit, as the file does not tell how large the batches were: {listed(unknown)}."
        )
    if any(row.sum_s("Server Cache Hit") for row, _ in rows):
        reading.notes.append("Some requests hit the response cache. The times are those of the others.")


def _add_client_times(rows: Sequence[tuple[Row, float]], source: str, reading: Reading) -> None:
    reading.points += [
        Point(batch_size=size, latency_s=min(max(wait_s, 1e-9), MAX_SECONDS))
        for row, size in rows
        if row.is_concurrency and row.load == 1 and (wait_s := row.latency_s - row.sum_s(*_CLIENT)) > 0
    ]
    if not reading.points:
        raise InputError(
            f"{source}: it lacks the server's times (Server Compute Infer), and a latency at concurrency 1 to stand in "
            "for them; run perf_analyzer with --concurrency-range 1, once for each -b"
        )
    reading.notes.append(
        "The file lacks the server's times. The client's latency at concurrency 1 stands in for them, and includes "
        "the network and any queue delay."
    )


def _read_rows(table: Table, decimal: DecimalMark | None) -> list[Row]:
    """In the order of their loads, where the file has them by throughput."""
    throughput = _find(table, "Inferences/Second")
    # A user's own `concurrency` may stand beside the tool's, which has a capital.
    loads = sorted(table.named(_LOAD), key=lambda each: each.name.istitle())
    if throughput is None or not loads:
        lacks = "Inferences/Second" if loads else "Concurrency or Request Rate"
        raise table.fault(f"perf_analyzer's CSV needs the column {lacks}")
    load, batch = loads[-1], next(iter(table.named(BATCH)), None)
    count, is_concurrency = len(load.cells), load.plain_name == "concurrency"
    amounts = read_within(load, 1 if is_concurrency else 1e-3, 1e9, decimal)
    rates = read_within(throughput, 0, 1e9, decimal)
    batches = read_within(batch, 1, MAX_BATCH, decimal) if batch else [None] * count
    others = [each for each in table.columns if each not in (*loads, batch) and not _ITS_OWN.match(each.plain_name)]
    refuse_mixed_runs(table, others, list(zip(amounts, batches, strict=True)))
    columns = {name: _find(table, name) for name in (*_STAGES.values(), *_REST, "Avg latency", "p50 latency")}
    # Releases before 2020 have the three compute times as one.
    columns["Server Compute Infer"] = columns["Server Compute Infer"] or _find(table, "Server Compute")
    times_s = {name: read_times_s(each, 1e-6, decimal, least_s=0) for name, each in columns.items() if each}
    rows = (
        Row(is_concurrency, amounts[at], rates[at], batches[at], {name: each[at] for name, each in times_s.items()})
        for at in range(count)
    )
    return sorted(rows, key=lambda row: (row.client_batch or 0, row.load))


def _find(table: Table, name: str) -> Column | None:
    found = [each for each in table.columns if tuple(bare_name(each).split()) == words_of(name)]
    if len(found) > 1:
        raise table.fault(f"several columns are called {name}; keep one")
    return found[0] if found else None
