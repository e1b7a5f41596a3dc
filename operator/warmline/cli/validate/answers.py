"""`warmline validate answers`: its flags."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from warmline.cli.cluster import ClusterFlags
from warmline.cli.errors import refuse
from warmline.cli.extras import require_extra
from warmline.cli.flag_groups import flag_groups
from warmline.cli.options import JsonFlag, option
from warmline.cli.triton import TritonFlags
from warmline.tools.values import parse_share


@dataclass(frozen=True)
class AnswerFlags:
    reference: Annotated[
        str | None,
        option("--reference", "SERVER", "A server that is trusted: an address, pod/NAME or deployment/NAME."),
    ] = None
    expected: Annotated[
        Path | None,
        option("--expected", "FILE", "Inputs with their outputs, as --record writes or perf_analyzer reads."),
    ] = None
    record: Annotated[
        Path | None, option("--record", "FILE", "Store the reference's inputs and answers here, for --expected.")
    ] = None
    model: Annotated[str | None, option("--model", "NAME", "Needed if the servers have several.")] = None
    repeats: Annotated[
        int,
        typer.Option(
            "--repeats", metavar="N", min=2, max=100, help="Times that a replica gets each input; the reference, 4 x N."
        ),
    ] = 2
    tolerance: Annotated[
        str | None, option("--tolerance", "SHARE", "Let floats differ by at least this much, as in 0.1%.")
    ] = None
    max_duration: Annotated[str, option("--max-duration", "DURATION", "Stop sending after this.")] = "10m"
    as_json: JsonFlag = False


@flag_groups
def answers(
    replicas: Annotated[
        list[str] | None,
        typer.Argument(metavar="REPLICAS", help="deployment/NAME for all of its pods, pod/NAME, or addresses."),
    ] = None,
    *,
    flags: AnswerFlags,
    triton: TritonFlags,
    cluster: ClusterFlags,
) -> None:
    """Name the replicas that answer known inputs wrongly.

    \b
    warmline validate answers --reference deployment/resnet --record answers.json
    warmline validate answers deployment/resnet --expected answers.json
    warmline validate answers http://a:8000 grpc://b:8001 --reference http://c:8000
    """
    if (flags.reference is None) == (flags.expected is None):
        refuse("give one of --reference SERVER and --expected FILE; --reference with --record writes such a file")
    if flags.expected and flags.record:
        refuse("--record stores a reference's answers; give --reference in place of --expected")
    if flags.expected and triton.inputs:
        refuse("--inputs has no effect with --expected, whose file has its inputs")
    if not replicas and not flags.record:
        refuse("name the replicas: deployment/NAME, pod/NAME or addresses; see warmline validate answers --help")
    tolerance = 0.0 if flags.tolerance is None else parse_share("--tolerance", flags.tolerance)
    if flags.tolerance is not None and not 0 < tolerance < 0.5:
        refuse("--tolerance: must be above 0 and below 50%, as in 0.1%")
    if flags.tolerance is not None and not replicas:
        refuse("--tolerance is not recorded; give it when replicas are checked")
    require_extra("triton", "warmline validate answers")

    from warmline.cli.validate.answers_run import run_answers

    run_answers(replicas or [], flags, tolerance, triton, cluster)
