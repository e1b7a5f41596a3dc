"""The command and its subcommands."""

from typing import Annotated

import typer

from warmline import __version__
from warmline.cli.agent import agent
from warmline.cli.replay import replay
from warmline.cli.run import run

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None, add_completion=False)
app.command()(run)
app.command()(replay)
app.command()(agent)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"warmline {__version__}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Holds a GPU inference service's latency SLO on Kubernetes, with headroom for its cold start."""
