"""Builds PromQL, escaping every string that comes from outside."""

import functools
import json
import re
from collections.abc import Collection, Iterable, Sequence
from os.path import commonprefix

# VictoriaMetrics refuses a longer query.
LONGEST_QUERY_BYTES = 16 << 10
# A query repeats its patterns in each of up to 50 selectors.
_LONGEST_PATTERN_BYTES = 96
# The usual labels of a second scrape job, or of an HA pair's members.
_COPY_LABELS = ("job", "instance", "prometheus", "prometheus_replica", "replica")


def quote(text: str) -> str:
    # PromQL reads JSON's escapes, except for the surrogate pairs that ASCII-only JSON would use.
    return json.dumps(text, ensure_ascii=False)


def any_of(texts: Collection[str]) -> str:
    """A pattern that matches just these strings."""
    return "|".join(re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text) for text in sorted(texts))


@functools.lru_cache(maxsize=256)
def at_least(texts: frozenset[str]) -> str:
    """A short pattern for these strings. If they are many, it also matches some that sort near them."""
    shared = _shared_prefix(texts)
    exact = any_of(texts), f"{any_of([shared])}(?:{any_of([each[len(shared) :] for each in texts])})"
    return next((each for each in exact if len(quote(each)) <= _LONGEST_PATTERN_BYTES), None) or starting_with(texts)


@functools.lru_cache(maxsize=256)
def starting_with(prefixes: frozenset[str]) -> str:
    """A short pattern for the strings with these prefixes, which are cut as far as that takes."""
    shared, pattern = _shared_prefix(prefixes), ""
    for length in range(len(shared), max(map(len, prefixes)) + 1):
        longer = f"{any_of([shared])}(?:{any_of({each[len(shared) : length] for each in prefixes})}).*"
        if pattern and len(quote(longer)) > _LONGEST_PATTERN_BYTES:
            break
        pattern = longer
    return pattern


def _shared_prefix(texts: Collection[str]) -> str:
    return commonprefix(list(texts))[: _LONGEST_PATTERN_BYTES // 3]  # noqa: RUF071


def labelled(query: str, label: str, value: str) -> str:
    """`or` ignores the names of metrics, so the parts of one answer are told apart by a label."""
    return f'label_replace({query},"{label}",{quote(value)},"","")'


def union(queries: Sequence[str]) -> str:
    """In halves, since each `or` goes through all of the series on its left."""
    half = len(queries) // 2
    return f"({union(queries[:half])} or {union(queries[half:])})" if half else queries[0]


def without_copies(query: str, labels: Iterable[str]) -> str:
    """An HA pair or a second scrape job stores each series twice. `labels` are those that tell real ones apart."""
    return f"max by({','.join(labels)})({query})"


def added_over_others(query: str, labels: Iterable[str]) -> str:
    """For series with labels that are not known in advance. It keeps their copies apart."""
    return f"sum by({','.join(dict.fromkeys((*labels, *_COPY_LABELS)))})({query})"


def joined_to_fit(queries: Iterable[str]) -> list[str]:
    """Fewer queries with the same series, of a length that every store takes."""
    joined: list[str] = []
    for query in queries:
        if joined and len((both := f"{joined[-1]} or {query}").encode()) <= LONGEST_QUERY_BYTES:
            joined[-1] = both
        else:
            joined.append(query)
    return joined
