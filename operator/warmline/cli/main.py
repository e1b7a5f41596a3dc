"""The command and its subcommands."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from warmline import __version__
from warmline.cli.activator import activator
from warmline.cli.agent import agent
from warmline.cli.backtest import backtest
from warmline.cli.completion import completion
from warmline.cli.doctor import doctor
from warmline.cli.explain import explain
from warmline.cli.flag_groups import GroupedHelp
from warmline.cli.init import init
from warmline.cli.output import BAD_INPUT, say
from warmline.cli.plan import plan
from warmline.cli.profile import profile
from warmline.cli.replay import replay
from warmline.cli.run import run
from warmline.cli.status import status
from warmline.cli.validate import answers, fleet, nccl, scaling
from warmline.errors import InputError

# As in requirements/tools-only.txt.
_TOOLS_ONLY = ("babel", "chardet", "clevercsv", "xopen")


class _Group(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Bad input, or a library that is not installed, ends every command here."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            for line in str(error).split("\n"):
                say(f"warmline: {line}")
            raise typer.Exit(BAD_INPUT) from None
        except ModuleNotFoundError as error:
            if (library := str(error.name).partition(".")[0]) not in _TOOLS_ONLY:
                raise
            say(
                f"warmline: this command needs the Python library {library}, which the operator's image leaves out; "
                "run it where Warmline was installed with pip"
            )
            raise typer.Exit(BAD_INPUT) from None

    def get_help_option(self, ctx: Any) -> TyperOption | None:
        # Typer would import pydantic to read a default of None, which doubles the time of a subcommand's --help.
        if option := super().get_help_option(ctx):
            option.default = False
        return option


def _add(group: typer.Typer, *commands: Callable[..., None]) -> None:
    for command in commands:
        # Left to itself, the list of commands would cut a long first sentence short.
        group.command(cls=GroupedHelp, short_help=re.split(r"(?<=\.)\s", command.__doc__ or "")[0])(command)


app = typer.Typer(
    cls=_Group, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None, add_completion=False
)
_add(app, init, backtest, status, run, doctor, explain, replay, profile, plan, agent, activator, completion)

validate = typer.Typer(cls=_Group, no_args_is_help=True, rich_markup_mode=None)
_add(validate, fleet, scaling, nccl, answers)
app.add_typer(validate, name="validate", help="Check a running fleet, or its benchmarks. Exits 1 on a fault.")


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
