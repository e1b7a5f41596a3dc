"""One run of one contestant, in a form that can be sent to another process."""

from typing import NamedTuple

from benchmarks.llm.cases import CASES
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.peers import LLM_PEERS
from warmline.sim.replay import Result, replay

# The second runs on timings taken straight from the profile's table, which no line describes.
WARMLINE, WARMLINE_ON_TABLE = "warmline", "warmline-on-table"
ROSTER = {peer.key: peer for peer in LLM_PEERS}


class Arena(NamedTuple):
    case: str
    cold_start_s: int
    seed: int = 0

    def scenario(self, *, is_from_table: bool = False) -> LlmScenario:
        return CASES[self.case].scenario(self.cold_start_s, self.seed, is_from_table=is_from_table)


class Run(NamedTuple):
    arena: Arena
    contestant: str
    target: float | None = None


class Score(NamedTuple):
    gpu_hours: float
    # By objective: the truth about the scored time, and Warmline's own figure at the end, which is of the whole run.
    attainments: dict[str, float]
    estimates: dict[str, float | None]

    @property
    def least(self) -> float:
        return min(self.attainments.values())

    @property
    def holds(self) -> bool:
        return self.least >= 0.99


def play(run: Run) -> Score:
    scenario = run.arena.scenario(is_from_table=run.contestant == WARMLINE_ON_TABLE)
    if run.target is not None:
        return score_of(scenario, replay(scenario, ROSTER[run.contestant].build(scenario, run.target)))
    warmline = LlmWarmline(CASES[run.arena.case].policy())
    score = score_of(scenario, replay(scenario, warmline))
    report = warmline.last_decision and warmline.last_decision.tokens
    return score._replace(estimates={each.name: each.share for each in report.objectives} if report else {})


def score_of(scenario: LlmScenario, result: Result) -> Score:
    shares = result.objective_attainments
    return Score(result.gpu_hours, {name: shares[place] for name, place in scenario.slo_s.named.items()}, {})
