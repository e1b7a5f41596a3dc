"""Batch times from Model Analyzer's metrics-model-inference.csv, which has only what the client saw.

The client keeps a fixed number of requests in flight, so a batch's time follows from the throughput. That time
includes any wait of the batcher for a batch to fill, which shows where a smaller batch took longer than a larger one.
"""

import re
from typing import NamedTuple

from warmline.api.duration import format_duration
from warmline.errors import format_lines
from warmline.tools.profile.flags import MAX_BATCH
from warmline.tools.profile.format import MAX_SECONDS, Point
from warmline.tools.profile.readers.common import (
    MODEL,
    Reading,
    ReadOptions,
    only_value,
    read_times_s,
    read_within,
    refuse_mixed_runs,
)
from warmline.tools.table import Column, Table, words_of

# Times within this ratio count as the same.
_NOISE = 1.15


class _Row(NamedTuple):
    batch_size: float
    concurrency: float
    time_s: float
    line: int


def is_model_analyzer_table(table: Table) -> bool:
    return bool(table.named("model config path"))


def read_model_analyzer(table: Table, options: ReadOptions) -> Reading:
    refuse_mixed_runs(table, table.named("model config path"), table.columns[0].lines)
    instances = _instances(_column(table, "Instance Group"))
    max_batch = max(1, int(read_within(_column(table, "Max Batch Size"), 0, MAX_BATCH, options.decimal)[0]))
    rows = sorted(_read_rows(table, instances, max_batch, options))

    # At its highest concurrency, a batch is the most likely to have been full.
    by_size = {row.batch_size: row for row in rows}
    waited = [
        row
        for row in rows
        if any(size > row.batch_size and _NOISE * other.time_s < row.time_s for size, other in by_size.items())
    ]
    points = [Point(batch_size=size, latency_s=row.time_s) for size, row in by_size.items() if row not in waited]
    notes = [
        "The file has only the client's figures. Batch times are worked out from throughput and concurrency, "
        "and include the network."
    ]
    delay_s = None
    if waited:
        notes.append(f"Left out, as they took longer than a larger batch: {format_lines(row.line for row in waited)}.")
        # A request that is alone waits for no other batch, so the rest of its time is the batcher's.
        if waited[0].concurrency == 1:
            batch_s = next(point.latency_s for point in points if point.batch_size > waited[0].batch_size)
            delay_s = float(f"{waited[0].time_s - batch_s:.2g}")
            notes.append(f"The batcher seems to wait {format_duration(delay_s)} for a batch to fill.")
    if rows[-1].batch_size < max_batch:
        notes.append(
            f"No run filled a batch of {max_batch}, so the times include any wait of the batcher. "
            f"Measure up to a concurrency of {2 * max_batch * instances}."
        )
    model = only_value(table, MODEL)
    return Reading(points, notes, model=model, max_batch_size=max_batch, max_queue_delay_s=delay_s, instances=instances)


def _read_rows(table: Table, instances: int, max_batch: int, options: ReadOptions) -> list[_Row]:
    rate = _column(table, "Throughput (infer/sec)")
    rates = read_within(rate, 1e-3, 1e9, options.decimal)
    loads = read_within(_column(table, "Concurrency"), 1, 1e9, options.decimal)
    sizes = read_within(_column(table, "Batch"), 1, max_batch, options.decimal)
    tails = [read_times_s(each, 1e-3, options.decimal) for each in table.named(r"(p9\d|avg) latency.*")]
    rows = []
    for at, line in enumerate(rate.lines):
        busy = min(loads[at], instances)
        # A request is not split between batches.
        batch_size = sizes[at] * min(loads[at] / busy, max_batch // sizes[at])
        # Throughput has one decimal, which is coarse when it is low. No batch takes longer than a request.
        time_s = min(batch_size * busy / rates[at], *(each[at] for each in tails), MAX_SECONDS)
        rows.append(_Row(batch_size, loads[at], time_s, line))
    return rows


def _column(table: Table, name: str) -> Column:
    if not (found := table.named(" ".join(words_of(name)))):
        raise table.fault(
            f"it lacks the column {name}; give Model Analyzer's metrics-model-inference.csv, from a concurrency sweep"
        )
    return found[0]


def _instances(column: Column) -> int:
    """As in `2:GPU + 1:CPU`. The counts are for all of the machine's GPUs together."""
    groups = [re.fullmatch(r"(\d{1,2}):\w+", group) for group in column.cells[0].split(" + ")]
    if not all(groups) or not 1 <= (count := sum(int(group[1]) for group in groups if group)) <= 64:
        raise column.fault(0, "is not from 1 to 64 instances of one model; for an ensemble, profile each step")
    return count
