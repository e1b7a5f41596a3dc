"""The rows of perf_analyzer's CSV, found by their headers, as its options move the columns."""

import re
from dataclasses import dataclass

from warmline.tools.profile.cells import bare_words, is_batch_column, read_batch_sizes, read_times_s, read_within
from warmline.tools.profile.format import MAX_SECONDS, Stages
from warmline.tools.profile.runs import refuse_mixed_runs
from warmline.tools.table import Column, DecimalMark, Table, words_of

_THROUGHPUT = words_of("Inferences/Second")
_LOADS = (words_of("Concurrency"), words_of("Request Rate"))
_STAGES = {
    "queue_s": "Server Queue",
    "input_s": "Server Compute Input",
    "compute_s": "Server Compute Infer",
    "output_s": "Server Compute Output",
}
_OTHER_TIMES = ("Server Compute", "Avg latency", "p50 latency")
_REST = ("Client Send", "Network+Server Send/Recv", "Server Cache Hit", "Server Cache Miss", "Client Recv")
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
    stages: Stages
    # At the client, and the part of that outside its own sending and receiving.
    latency_s: float | None
    wait_s: float | None
    has_cache_hits: bool
    # False for a step of an ensemble.
    is_seen_by_client: bool

    @property
    def server_s(self) -> float:
        """Each request is charged its whole batch's time. 0 without the server's statistics."""
        return sum(time_s or 0.0 for time_s in (self.stages.input_s, self.stages.compute_s, self.stages.output_s))

    @property
    def load_in_words(self) -> str:
        return f"concurrency {self.load:g}" if self.is_concurrency else f"{self.load:g} requests/s"


def is_known_name(name: str) -> bool:
    return words_of(name) == _THROUGHPUT


def is_perf_table(table: Table) -> bool:
    names = {column.words for column in table.columns}
    has_own_columns = bool(
        names & {words_of("Client Send"), words_of("Server Queue"), words_of("Server Compute Infer")}
    )
    return has_own_columns or (_THROUGHPUT in names and not names.isdisjoint(_LOADS))


def read_rows(table: Table, decimal: DecimalMark | None) -> list[Row]:
    """In the order of their loads, where the file has them by throughput."""
    throughput = _find(table, "Inferences/Second")
    # A user's own `concurrency` may stand beside the tool's, which has a capital.
    loads = sorted((each for each in table.columns if each.words in _LOADS), key=lambda each: each.name.istitle())
    if throughput is None or not loads:
        lacks = "Inferences/Second" if loads else "Concurrency or Request Rate"
        raise table.fault(f"perf_analyzer's CSV needs the column {lacks}")
    load, batch = loads[-1], next(filter(is_batch_column, table.columns), None)
    count, is_concurrency = len(load.cells), load.words == _LOADS[0]
    amounts = read_within(load, 1 if is_concurrency else 1e-3, 1e9, decimal)
    rates = read_within(throughput, 0, 1e9, decimal)
    batches = read_batch_sizes(batch, decimal) if batch else [None] * count
    others = [
        each for each in table.columns if each not in (*loads, batch) and not _ITS_OWN.match(" ".join(each.words))
    ]
    refuse_mixed_runs(table, others, list(zip(amounts, batches, strict=True)))
    columns = {name: _find(table, name) for name in (*_STAGES.values(), *_REST, *_OTHER_TIMES)}
    times_s = {name: read_times_s(each, 1e-6, decimal, least_s=0) for name, each in columns.items() if each}
    rows = (
        _row(is_concurrency, amounts[at], rates[at], batches[at], {name: each[at] for name, each in times_s.items()})
        for at in range(count)
    )
    return sorted(rows, key=lambda row: (row.client_batch or 0, row.load))


def _row(is_concurrency: bool, load: float, items_per_s: float, batch: float | None, times_s: dict[str, float]) -> Row:
    """`times_s` go by the columns that the table has."""
    # Releases before 2020 have the three compute times as one.
    if "Server Compute" in times_s:
        times_s.setdefault("Server Compute Infer", times_s["Server Compute"])
    stages = {stage: times_s[name] for stage, name in _STAGES.items() if name in times_s}
    stages["rest_s"] = min(sum(times_s.get(name, 0.0) for name in _REST), MAX_SECONDS)
    mean_s, median_s = times_s.get("Avg latency"), times_s.get("p50 latency")
    is_whole = "compute_s" in stages and "Network+Server Send/Recv" in times_s
    latency_s = mean_s or (sum(stages.values()) if is_whole else median_s)
    client_s = times_s.get("Client Send", 0.0) + times_s.get("Client Recv", 0.0)
    return Row(
        is_concurrency,
        load,
        items_per_s,
        batch,
        Stages(**{stage: round(time_s, 9) for stage, time_s in stages.items()}),
        latency_s,
        wait_s=latency_s - client_s if latency_s and latency_s > client_s else None,
        has_cache_hits=bool(times_s.get("Server Cache Hit")),
        is_seen_by_client=bool(latency_s and (client_s or median_s or mean_s)),
    )


def _find(table: Table, name: str) -> Column | None:
    found = [each for each in table.columns if bare_words(each) == words_of(name)]
    if len(found) > 1:
        raise table.fault(f"several columns are called {name}; keep one")
    return found[0] if found else None
