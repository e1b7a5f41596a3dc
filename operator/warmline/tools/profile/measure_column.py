"""Which column of a plain table tells a batch's time, and how far its name can be trusted."""

import re

from warmline.tools.profile.cells import bare_words, read_times_s, read_within, unit_of
from warmline.tools.profile.format import MAX_SECONDS
from warmline.tools.profile.options import ReadOptions
from warmline.tools.table import SECONDS_OF_WORD, UNIT_S, Column, Table

TIME_WORDS = {"latency", "latencies", "lat", "time", "duration", "runtime", "elapsed"}
SPREAD_WORDS = {"std", "stdev", "stddev", "sd", "deviation"}

_MEAN = {"mean", "avg", "average"}
_MEDIAN = {"median", "p50"}
# What a time is of, by a word in its name. The first of these that has one decides.
_OF_A_BATCH = {"latency", "latencies", "lat", "batch"} | _MEAN | _MEDIAN
_OF_A_RUN = {"total", "sum", "cumulative", "wall", "walltime", "epoch"}
_OF_EITHER = {"duration", "runtime", "elapsed"}
# These make a time something other than a batch's usual one.
_ANOTHER_TIME = re.compile(
    r"\b((t?p|pct|q|latency)?(?!50)\d{2,3}(th)?|min|max|best|worst|tail|var|variance"
    r"|queue|load|warmup|start|(pre|post) ?process\w*|per (?!batch)\w+)\b"
)
_ITEM_RATES = {"throughput", "fps", "qps", "rps", "ips"}
_TOKENS = {"token", "tokens", "tok"}
_ITEMS = re.compile(
    r"(item|image|img|sample|example|frame|inference|infer|inf|request|req|sequence|seq|sentence)s?|queries"
)
# As in images/s, and in images_sec, where inference_sec is a time.
_RATE = re.compile(
    rf"(?:(\w+) )?per ({'|'.join(SECONDS_OF_WORD)})\b"
    r"|(?<!per )\b(img|it|tok|[gm]b|(?:item|image|img|sample|frame|inference|request|token|batche)s) (s|sec)$"
)


def find_measure(table: Table, options: ReadOptions) -> Column:
    """The mean if there is one, then a plain latency, then the median, then a throughput, then a run's time."""
    if options.latency_column is not None:
        return table.column(options.latency_column, "--latency-column")
    if len(table.columns) == 2 and not table.columns[1].name:
        return table.columns[1]
    usual = [
        column
        for column in table.columns
        if not SPREAD_WORDS.intersection(column.words) and not _ANOTHER_TIME.search(" ".join(column.words))
    ]
    every_time = [column for column in usual if _is_time(column) and not is_rate(column)]
    times = [column for column in every_time if not _is_named(column, _OF_A_RUN | _OF_EITHER)]
    plain = [column for column in times if not _MEDIAN.intersection(column.words)]
    means = [column for column in times if _MEAN.intersection(column.words)]
    for found in (
        # Beside a latency, avg_copy_ms is the mean of something else.
        [column for column in means if "latency" in column.words or set(bare_words(column)) <= _MEAN | TIME_WORDS],
        [column for column in plain if "latency" in column.words],
        means,
        # Beside gpu_ms, total_ms may well be the batch's.
        plain and [column for column in every_time if not _MEDIAN.intersection(column.words)],
        times,
        [column for column in table.columns if is_rate(column)],
        every_time,
    ):
        if len(found) > 1:
            raise table.fault("several columns may be the latency; give `warmline profile` one as --latency-column")
        if found and _is_named(found[0], _OF_A_RUN) and not is_rate(found[0]):
            raise table.fault(
                f"{found[0].label} may be the time of a whole run; if it is one batch's, put latency in its name, "
                "or give it as --latency-column"
            )
        if found:
            return found[0]
    raise table.fault("it lacks a batch's mean latency; call that column latency_ms, or name it with --latency-column")


def read_measure_s(
    table: Table, column: Column, sizes: list[float], options: ReadOptions
) -> tuple[list[float], list[str]]:
    """Each row's batch time, and notes on what was assumed."""
    if is_rate(column):
        return _times_by_rate_s(table, column, sizes, options)
    given_s = UNIT_S[options.latency_unit] if options.latency_unit else None
    if given_s and unit_of(column) not in (None, given_s):
        raise table.fault(f"{column.label} has another unit than --latency-unit; correct one of them")
    # A mean may be of whole runs, as in avg_epoch_time.
    telling = _OF_A_BATCH - _MEAN - _MEDIAN if _OF_A_RUN.intersection(column.words) else _OF_A_BATCH
    is_guess = options.latency_column is None and bare_words(column) and not telling.intersection(column.words)
    notes = [f"The time in {column.label} is taken as one batch's. If it is not, give --latency-column."]
    return read_times_s(column, given_s, options.decimal), notes if is_guess else []


def is_rate(column: Column) -> bool:
    return bool(_ITEM_RATES.intersection(column.words) or _RATE.search(" ".join(column.words)))


def _times_by_rate_s(
    table: Table, column: Column, sizes: list[float], options: ReadOptions
) -> tuple[list[float], list[str]]:
    if options.latency_unit:
        raise table.fault(f"{column.label} is a rate; leave out --latency-unit")
    found = _RATE.search(" ".join(column.words))
    counted, unit = (found[1] or found[3], found[2] or found[4]) if found else (None, "s")
    counted = counted or next((word for word in column.words if word in _TOKENS), None)
    if counted in ("batch", "batches"):
        sizes, note = [1.0] * len(sizes), f"Latency is worked out from {column.label}, for one batch at a time."
    elif counted is None or counted in _ITEM_RATES or _ITEMS.fullmatch(counted):
        note = (
            f"Latency is worked out from {column.label}, taken to count items, for one batch at a time. "
            "If it counts batches, call it batches/s."
        )
    else:
        # An iteration is a batch in most loops, and a small part of one in a diffusion model.
        raise table.fault(
            f"{column.label} may count neither items nor batches; if it does, call it items/s or batches/s"
        )
    rates = read_within(column, 1e-3, 1e9, options.decimal)
    times_s = [min(size * SECONDS_OF_WORD[unit] / rate, MAX_SECONDS) for size, rate in zip(sizes, rates, strict=True)]
    return times_s, [note]


def _is_time(column: Column) -> bool:
    return bool(unit_of(column) or TIME_WORDS.intersection(column.words)) or " ".join(column.words) in _MEAN | _MEDIAN


def _is_named(column: Column, words: set[str]) -> bool:
    return bool(words.intersection(column.words)) and not _OF_A_BATCH.intersection(column.words)
