"""`warmline validate scaling`: its flags."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from warmline.cli.errors import refuse
from warmline.cli.options import JsonFlag
from warmline.cli.validate.checks import conclude
from warmline.tools.values import parse_share


def scaling(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A row a run: its GPUs, a time or a rate, its set-up.")],
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Runs to hold these against, in a table of the same kind.")
    ] = None,
    mode: Annotated[
        Literal["shards", "replicas"] | None, typer.Option(help="What the added GPUs were, if no column says.")
    ] = None,
    min_efficiency: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="The least E(n) that passes. By default the reference's, or 85% for replicas and 70% otherwise.",
        ),
    ] = None,
    reference_tolerance: Annotated[
        str | None, typer.Option(metavar="SHARE", help="How far short of the reference passes: 10% by default.")
    ] = None,
    group_by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Judge each of its values apart. Repeatable.")
    ] = None,
    gpus_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each run's GPUs, by name or by number from 1.")
    ] = None,
    value_column: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="What to judge. Repeatable; by default, every time and rate."),
    ] = None,
    values: Annotated[
        Literal["rate", "time", "latency"] | None,
        typer.Option(help="What the values are: a rate, the time of a whole job, or that of one request."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark, for numbers such as 1,234.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Work out speed-up and efficiency from a table of runs."""
    from warmline.cli.validate.scaling_output import as_figures, as_text, names_of, notes_on
    from warmline.errors import InputError
    from warmline.tools.validate.scaling.judge import DEFAULT_REFERENCE_TOLERANCE, Thresholds, check_scaling, work_out
    from warmline.tools.validate.scaling.names import Kind, Mode
    from warmline.tools.validate.scaling.series import find_series
    from warmline.tools.validate.scaling.table import TableOptions, read_runs

    tolerance = DEFAULT_REFERENCE_TOLERANCE
    if reference_tolerance is not None:
        if reference is None:
            refuse("--reference-tolerance is for use with --reference")
        tolerance = parse_share("--reference-tolerance", reference_tolerance)
    least = None if min_efficiency is None else parse_share("--min-efficiency", min_efficiency)
    options = TableOptions(
        mode=Mode(mode) if mode else None,
        gpus_column=gpus_column,
        value_columns=value_column or (),
        kind=Kind(values) if values else None,
        group_by=group_by or (),
        decimal=decimal,
    )
    try:
        table = read_runs(file, options)
        reference_runs = read_runs(reference, options).runs if reference else ()
        results = [work_out(series) for series in find_series(table.runs, reference_runs)]
    except InputError as error:
        refuse(*str(error).split("\n"))

    thresholds, notes = Thresholds(least, tolerance), notes_on(table, results)
    checks = list(check_scaling(results, names_of(results), thresholds))
    conclude(checks, as_figures(results, thresholds, notes), as_text(results, notes), as_json=as_json)
