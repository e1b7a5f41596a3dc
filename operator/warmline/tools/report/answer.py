"""What a command says, in one form for the terminal, the JSON and the page."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    # Commands that lack the simulator's libraries give answers too.
    from warmline.sim.compare import Entry
    from warmline.sim.llm.fleet import LlmScenario
    from warmline.sim.replay import Scenario, Tick
    from warmline.tools.policy_file import Policy

SIMULATED = "These figures are simulated, not measured."
# A table's cell, for a row that misses the SLO.
MISSED = "MISSED"


@dataclass(frozen=True, slots=True)
class Series:
    label: str
    xs: Sequence[float]
    # NaN breaks a line.
    ys: Sequence[float]
    style: Literal["line", "points", "steps"] = "line"


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    # Labelled lines across the chart: at a y, and at an x. A chart over time marks each rollout.
    levels: Sequence[tuple[str, float]] = ()
    marks: Sequence[tuple[str, float]] = ()
    # The ys are seconds, and are shown as durations.
    y_is_time: bool = False
    log_y: bool = False


@dataclass(frozen=True, slots=True)
class Timeline:
    """A replay's load, replicas, latency and misses over time."""

    ticks: Sequence["Tick"]
    scenario: "Scenario | LlmScenario"
    # Labelled lines across every chart, at so many seconds from the start.
    marks: Sequence[tuple[str, float]] = ()


@dataclass(frozen=True, slots=True)
class Contest:
    """Each contestant's GPU-hours against its attainment."""

    # Warmline's is the first.
    entries: Sequence["Entry"]
    percentile: float


@dataclass(frozen=True, slots=True)
class Section:
    """Shown in this order: the facts, the table, the text, the code. Charts are only on the page."""

    # With none, the section has no heading.
    title: str
    # Paragraphs, not wrapped.
    text: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    # The header, then the rows.
    table: Sequence[Sequence[str]] = ()
    # Lines to copy, shown as they are.
    code: str = ""
    charts: Sequence[Chart | Timeline | Contest] = ()
    # The table's columns that are words, and are set to the left. The others are figures.
    word_columns: Collection[int] = (0,)


def table_of(rows: Iterable[Mapping[str, str]]) -> list[list[str]]:
    """From rows that have their cells by header. A cell that a row lacks is a dash."""
    rows = list(rows)
    header = list(dict.fromkeys(name for row in rows for name in row))
    return [header, *([row.get(name, "-") for name in header] for row in rows)] if rows else []


@dataclass(frozen=True, slots=True)
class Answer:
    # One sentence, or nothing.
    headline: str
    sections: Sequence[Section] = ()
    # All that `--json` prints.
    figures: Mapping[str, object] = field(default_factory=dict)
    notes: Sequence[str] = ()
    # False if no fleet was found that holds the SLO.
    holds: bool = True
    policies: Sequence["Policy"] = ()
    # One sentence on what the answer costs, in money if a price is known. It stands right under the headline.
    cost: str = ""
    # For the page only: its heading, and a remark under the headline on how far to trust it.
    title: str = "Warmline plan"
    aside: str = SIMULATED

    def followed_by(self, other: "Answer") -> "Answer":
        """With the other's sections, figures, notes and policies. Its headline is left out."""
        return replace(
            self,
            sections=[*self.sections, *other.sections],
            figures={**self.figures, **other.figures},
            notes=list(dict.fromkeys([*self.notes, *other.notes])),
            policies=[*self.policies, *other.policies],
            cost=self.cost or other.cost,
        )
