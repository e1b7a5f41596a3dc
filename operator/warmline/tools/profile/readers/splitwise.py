"""Reads a language model's timings, in the form of Splitwise's performance model."""

from collections import defaultdict
from statistics import median

from warmline.errors import InputError, quote
from warmline.tools.profile.format import Layout, Step, TokenProfile
from warmline.tools.profile.readers.common import bare_name, read_times_s, read_within, refuse_mixed_runs
from warmline.tools.table import Column, DecimalMark, Table
from warmline.wording import listed

# The times are to prefill the whole batch, and for one decode step. Without a unit, they are in milliseconds.
MEASURES = ("prompt_size", "batch_size", "prompt_time", "token_time")
# These, and tensor_parallel, tell apart the layouts of a table that has several.
_NAMES = ("model", "hardware")


def is_token_table(table: Table) -> bool:
    return any(bare_name(column) in ("prompt time", "token time") for column in table.columns)


def read_token_table(table: Table, source: str, decimal: DecimalMark | None) -> TokenProfile:
    columns = _columns_by_name(table)
    prompts, batches = (read_within(columns[name], 1e-3, 1e9, decimal) for name in MEASURES[:2])
    prefill_s, decode_s = (read_times_s(columns[name], 1e-3, decimal) for name in MEASURES[2:])
    gpus = read_within(columns["tensor_parallel"], 1e-3, 1024, decimal) if "tensor_parallel" in columns else None
    names = [columns[name].cells for name in _NAMES if name in columns]
    names += [] if gpus is None else [[f"{each:g}" for each in gpus]]
    rows_of = defaultdict(list)
    for row in range(len(prompts)):
        rows_of["/".join(cells[row] for cells in names)].append(row)
    # The count of output tokens changes neither time.
    others = [
        each for name, each in columns.items() if name not in (*MEASURES, *_NAMES, "tensor_parallel", "token_size")
    ]
    refuse_mixed_runs(table, others, list(zip(prompts, batches, *names, strict=True)))

    models = columns["model"].cells if "model" in columns else None
    layouts, too_thin = [], []
    failed: list[int] = []
    for name, all_rows in sorted(rows_of.items()):
        wrong = _failed_rows({row: (prompts[row] * batches[row], prefill_s[row]) for row in all_rows})
        rows = [row for row in all_rows if row not in wrong]
        failed += wrong
        prefill = tuple(Step(size=prompts[row] * batches[row], latency_s=prefill_s[row]) for row in rows)
        decode = tuple(Step(size=batches[row], latency_s=decode_s[row]) for row in rows)
        if min(len({step.size for step in steps}) for steps in (prefill, decode)) < 2:
            too_thin.append(name)
        else:
            model, count = models[rows[0]] or None if models else None, gpus[rows[0]] if gpus else None
            layouts.append(Layout(name=name, model=model, gpus_per_replica=count, prefill=prefill, decode=decode))
    needs = "two different batch sizes at least, and two totals of prompt tokens"
    if not layouts:
        raise InputError(f"{table.source}: a profile needs {needs}")
    notes = [f"Left out, as a layout needs {needs}: {listed(map(quote, too_thin))}."] if too_thin else []
    if failed:
        notes.append(
            f"Left out as failed runs: {len(failed)} rows, from line {table.columns[0].lines[min(failed)]}, "
            "whose prefill took under half as long as one of fewer tokens."
        )
    model = models[0] or None if models and len(set(models)) == 1 else None
    return TokenProfile(model=model, source=source, notes=tuple(notes), layouts=tuple(layouts))


def _columns_by_name(table: Table) -> dict[str, Column]:
    names = [bare_name(column).replace(" ", "_") for column in table.columns]
    for name in MEASURES:
        if name not in names:
            raise table.fault(f"a profile needs the column {name}; see docs/reference/files.md")
        if names.count(name) > 1:
            raise table.fault(f"several columns are called {name}; keep one")
    return dict(zip(names, table.columns, strict=True))


def _failed_rows(prefills: dict[int, tuple[float, float]]) -> set[int]:
    """From each row's tokens and time. A run that is out of memory ends early, and would look fast."""
    rows_of = defaultdict(list)
    for row, (tokens, _) in prefills.items():
        rows_of[tokens].append(row)
    failed, longest = set(), 0.0
    for index, (_, rows) in enumerate(sorted(rows_of.items())):
        failed |= {row for row in rows if prefills[row][1] < longest / 2}
        # The smallest size is often measured first, on a cold engine.
        longest = max(longest, median(prefills[row][1] for row in rows)) if index else 0.0
    return failed
