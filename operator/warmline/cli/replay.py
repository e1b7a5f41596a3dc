"""`warmline replay`. Everything heavy is imported once the flags have been checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from warmline.cli.flag_groups import flag_groups
from warmline.cli.output import check_outputs, progress_bar, show, write_output
from warmline.errors import InputError
from warmline.tools.replay.flags import ReplayFlags
from warmline.tools.values import require_extra


@contextmanager
def simulating() -> Iterator[Callable[[str, float | None], None]]:
    """Gives a function that shows the simulation's progress on a terminal."""
    with progress_bar() as bar:
        task = bar.add_task("Simulating", total=None)
        try:
            yield lambda text, done: bar.update(
                task, description=text, completed=done, total=None if done is None else 1
            )
        except MemoryError:
            raise InputError("there is too little memory to simulate so large a fleet; scale the load down") from None


@flag_groups
def replay(
    policy: Annotated[Path, typer.Argument(metavar="POLICY.yaml", help="A manifest with an InferenceAutoscaler.")],
    flags: ReplayFlags,
) -> None:
    """Simulate a policy on recorded traffic, with no cluster.

    \b
    warmline replay policy.yaml --trace day.csv --profile resnet.json --cold-start 5m
    """
    require_extra("sim", "replay")
    check_outputs({"--timeline": flags.timeline, "--report": flags.report}, {"the policy": policy} | flags.inputs)

    from warmline.tools.replay.run import run_replay

    with simulating() as on_progress:
        answer, timeline = run_replay(policy, flags, on_progress)
    show(answer, flags.json, flags.report)
    if flags.timeline:
        write_output(flags.timeline, timeline)
