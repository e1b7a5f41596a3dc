"""The run as it happens: charts on a terminal, lines anywhere else."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from e2e.demo import scenario, wording
from e2e.demo.chart import Bar, bar_chart
from e2e.demo.watch import LATENCY_WINDOW_S, Moment, Note

Show = Callable[[Sequence[Moment]], None]
"""Called with every moment so far, each time there is a new one."""

_LINE_EVERY_S = 10
_LABEL_WIDTH = 21
_PANEL_FRAME_WIDTH = 4
_DECISION_LINES = 3
# Room for the terminal's echo of ^C, which would otherwise wrap and leave a stray line of the panel behind.
_RIGHT_MARGIN = 2


def open_view(console: Console) -> AbstractContextManager[Show]:
    if console.is_terminal and not console.is_dumb_terminal:
        return _live_view(console)
    return nullcontext(lambda moments: _print_lines(console, moments))


def _print_lines(console: Console, moments: Sequence[Moment]) -> None:
    now = moments[-1]
    time = wording.clock(now.elapsed_s)
    if len(moments) == 1 or now.elapsed_s // _LINE_EVERY_S > moments[-2].elapsed_s // _LINE_EVERY_S:
        console.out(
            f"{time}  {scenario.phase_at(now.elapsed_s).name:<11}  load {now.rate:3.0f} req/s"
            f"  p{scenario.PERCENTILE} {wording.latency(now.latency_s):>8}  replicas {wording.replicas(now)}"
        )
    for note in now.notes:
        console.out(f"{time}  > {note.reason}: {note.message}")


@contextmanager
def _live_view(console: Console) -> Iterator[Show]:
    with Live(console=console, auto_refresh=False) as live:

        def show(moments: Sequence[Moment]) -> None:
            # Above the charts, where they scroll and stay.
            for note in moments[-1].notes:
                console.print(_note_row(moments[-1].elapsed_s, note))
            live.update(dashboard(moments, console), refresh=True)

        yield show


def _note_row(elapsed_s: float, note: Note) -> Table:
    row = Table.grid(padding=(0, 2))
    row.add_column(no_wrap=True)
    row.add_row(Text(wording.clock(elapsed_s), "dim"), _note_text(note))
    return row


def _note_text(note: Note) -> Text:
    style = "yellow" if note.warning else "bold cyan" if note.scaled else "dim"
    return Text.assemble((f"{note.reason}: ", style), note.message)


def dashboard(moments: Sequence[Moment], console: Console) -> RenderableType:
    now = moments[-1]
    inner_width = max(_LABEL_WIDTH + 1, console.width - _PANEL_FRAME_WIDTH - _RIGHT_MARGIN)
    grid = Table.grid()
    grid.add_column(width=_LABEL_WIDTH, no_wrap=True)

    def add_chart(label: Text, bars: list[Bar], top: float) -> None:
        height = 4 if console.height >= 36 else 3
        rows = bar_chart(bars, span_s=scenario.DURATION_S, top=top, width=inner_width - _LABEL_WIDTH, height=height)
        grid.add_row(label, Group(*rows))
        grid.add_row()

    add_chart(
        Text.assemble(("Load\n", "bold"), f"{now.rate:.0f} req/s"),
        [Bar(moment.elapsed_s, moment.rate, "blue") for moment in moments],
        scenario.PEAK_RATE,
    )
    add_chart(
        Text.assemble(("Replicas\n", "bold"), (wording.replicas(now), _replicas_style(now))),
        [Bar(moment.elapsed_s, moment.replicas, _replicas_style(moment)) for moment in moments],
        scenario.MAX_REPLICAS,
    )
    add_chart(
        Text.assemble(
            (f"Client p{scenario.PERCENTILE}, {LATENCY_WINDOW_S} s\n", "bold"),
            (f"{wording.latency(now.latency_s)}\n", _latency_style(now)),
            (f"SLO {wording.latency(scenario.SLO_S)}", "dim"),
        ),
        [Bar(moment.elapsed_s, moment.latency_s or 0, _latency_style(moment)) for moment in moments],
        1.5 * scenario.SLO_S,
    )

    decision = _note_text(now.decision) if now.decision else Text("No decision yet", "dim")
    # Always as many lines, so that the charts do not jump.
    lines = [*decision.wrap(console, inner_width), *[Text()] * _DECISION_LINES][:_DECISION_LINES]
    progress = f"{wording.clock(now.elapsed_s)} of {wording.clock(scenario.DURATION_S)}"
    return Panel(
        Group(grid, *lines),
        title=f"{progress}, {scenario.phase_at(now.elapsed_s).name}",
        title_align="left",
        subtitle="Ctrl-C stops and cleans up",
        subtitle_align="right",
        width=inner_width + _PANEL_FRAME_WIDTH,
    )


def _replicas_style(moment: Moment) -> str:
    return "yellow" if moment.ready_replicas < moment.replicas else "cyan"


def _latency_style(moment: Moment) -> str:
    return "red" if (moment.latency_s or 0) > scenario.SLO_S else "green"
