"""`warmline profile` from a running Triton."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from warmline.cli.cluster import ClusterFlags
from warmline.cli.errors import refuse
from warmline.cli.extras import require_extra
from warmline.cli.options import given_in, option
from warmline.cli.triton import TritonFlags, shapes_of, version_of
from warmline.tools.values import duration_s

if TYPE_CHECKING:
    from warmline.tools.profile.format import BatchProfile

_MAX_SIZES = 64


@dataclass(frozen=True)
class LiveFlags:
    batch_sizes: Annotated[
        str | None, option("--batch-sizes", "1,4,16", "Live: the sizes to measure. By default they double to the most.")
    ] = None
    repeats: Annotated[
        int | None,
        typer.Option("--repeats", metavar="N", min=1, max=1000, help="Live: rounds of the sizes. By default 20."),
    ] = None
    max_duration: Annotated[
        str | None, option("--max-duration", "DURATION", "Live: stop sending after this. By default 2m.")
    ] = None

    def given(self) -> list[str]:
        """The flags that were set, for a command to refuse where they would do nothing."""
        return given_in(vars(self), LiveFlags)


def profile_live(
    source: str, model: str | None, live: LiveFlags, flags: TritonFlags, cluster: ClusterFlags
) -> "BatchProfile":
    """`source` is an address, a pod, or a workload, of which one Ready pod is measured."""
    require_extra("triton", "profiling a running Triton")

    from warmline.cli.progress import progress_line
    from warmline.cli.triton_servers import find_servers
    from warmline.errors import InputError
    from warmline.tools.profile.live.measure import SweepOptions, measure_profile
    from warmline.tools.serving.endpoint import ServingError
    from warmline.tools.serving.model import find_model

    options = SweepOptions(
        flags.inputs,
        shapes_of(flags),
        () if live.batch_sizes is None else _sizes(live.batch_sizes),
        live.repeats or 20,
        duration_s("--max-duration", "2m" if live.max_duration is None else live.max_duration, "1s", "1h"),
    )
    version = version_of(flags)
    server = next(each for each in find_servers([source], flags, cluster)[0] if each.is_ready)
    name = server.name if server.is_direct else f"pod/{server.name}"
    try:
        with progress_line() as progress, server.connect() as triton:
            served = find_model(triton, model, version)
            return measure_profile(triton, served, options, name=name, is_direct=server.is_direct, progress=progress)
    except ServingError as error:
        refuse(f"{name}: {error}")
    except InputError as error:
        refuse(str(error))


def _sizes(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not 0 < len(words) <= _MAX_SIZES or not all(re.fullmatch(r"[1-9][0-9]{0,4}", word) for word in words):
        refuse(f"--batch-sizes: {text[:60]!r} is not a list of up to {_MAX_SIZES} sizes; write one such as 1,4,16")
    return [int(word) for word in words]
