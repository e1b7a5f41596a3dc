"""`warmline validate nccl`: its flags."""

import re
from pathlib import Path
from typing import Annotated

import typer

from warmline.cli.errors import refuse
from warmline.cli.options import JsonFlag
from warmline.cli.validate.checks import conclude
from warmline.tools.values import parse_share

_LINK = re.compile(r"(?:(\d{1,4}) ?[x*] ?)?(\d{1,7}(?:\.\d{1,6})?) ?([MGT])(B|b|bit)(?:/s|ps)")


def nccl(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What nccl-tests printed, or its JSON.")],
    link_peak: Annotated[
        str | None,
        typer.Option(
            metavar="RATE",
            help="One direction of the narrowest link: a GPU's NVLink, as in 300GB/s, or a node's NICs: 8x400Gb/s.",
        ),
    ] = None,
    min_efficiency: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The least share of --link-peak that passes: 70% by default.")
    ] = None,
    collective: Annotated[
        str | None, typer.Option(metavar="NAME", help="As in all_gather, for a log that does not say.")
    ] = None,
    ranks: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**7, help="The ranks that each collective should have.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the bandwidth and the values in a log of nccl-tests."""
    from warmline.cli.validate.nccl_output import as_figures, as_text, subjects_of
    from warmline.errors import InputError
    from warmline.tools.validate.nccl.bandwidth import measure
    from warmline.tools.validate.nccl.collectives import COLLECTIVES, collective_called
    from warmline.tools.validate.nccl.judge import DEFAULT_MIN_EFFICIENCY, Expected, check_run
    from warmline.tools.validate.nccl.log import read_nccl_runs

    if min_efficiency is not None and link_peak is None:
        refuse("--min-efficiency is a share of --link-peak; give that too")
    expected = Expected(
        ranks,
        None if link_peak is None else _parse_link_gbps(link_peak),
        DEFAULT_MIN_EFFICIENCY if min_efficiency is None else parse_share("--min-efficiency", min_efficiency),
    )
    given = collective_called(collective)
    if collective is not None and given is None:
        refuse(f"--collective: {collective!r} is not one of {', '.join(each.name for each in COLLECTIVES)}")
    try:
        results = [measure(run, given, ranks) for run in read_nccl_runs(file)]
    except InputError as error:
        refuse(str(error))
    if given and all(each.collectives and given not in each.collectives for each in results):
        refuse(f"--collective: {file} says that it is of {results[0].name}; leave the flag out")

    subjects = subjects_of(results)
    checks = [check for each, name in zip(results, subjects, strict=True) for check in check_run(each, expected, name)]
    conclude(checks, as_figures(results, expected), as_text(results, subjects), as_json=as_json)


def _parse_link_gbps(text: str) -> float:
    """In gigabytes a second, as nccl-tests counts."""
    gbps = 0.0
    if found := _LINK.fullmatch(text.strip()):
        links, number, prefix, unit = found.groups()
        gbps = int(links or 1) * float(number) * {"M": 1e-3, "G": 1, "T": 1e3}[prefix] / (1 if unit == "B" else 8)
    if gbps == 0:
        refuse(f"--link-peak: {text!r} is not a rate with its unit; write bytes as in 300GB/s, or bits as in 8x400Gb/s")
    return gbps
