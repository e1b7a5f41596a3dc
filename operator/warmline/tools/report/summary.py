"""What a replay found, in the words that the terminal and the page share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warmline.api.duration import format_duration
from warmline.sim.compare import Entry
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.peers import most_requests_per_s
from warmline.sim.replay import Scenario
from warmline.sim.trace import RateTrace, rates_by_minute
from warmline.tools.report.answer import MISSED, SIMULATED, Answer, Contest, Section, Timeline
from warmline.tools.report.objectives import Objective, objectives_of
from warmline.wording import format_count, format_rate, format_share

_ABOUT_PEERS = (
    "The peers are models of published rules, not the programs themselves. Each has the cheapest target that a search "
    "found to meet the SLO on this very run, or else its most generous one."
)
_ABOUT_CLAIRVOYANT = " Clairvoyant is told the future: it is a yardstick, not a proven optimum."
ABOUT_ENGINE = "The engine is a model of vLLM's scheduler with no prefix cache, and has not been checked on a GPU."


@dataclass(frozen=True, slots=True)
class Summary:
    policy_name: str
    trace_name: str
    scenario: Scenario | LlmScenario
    tick_s: float
    warmline: Entry
    rivals: Sequence[Entry] = ()
    # Whatever was done otherwise than the user might think.
    notes: Sequence[str] = ()

    @property
    def entries(self) -> list[Entry]:
        """Warmline, then those that meet the SLO, cheapest first, then those that miss it."""
        return [self.warmline, *sorted(self.rivals, key=lambda entry: (not entry.meets_slo, entry.result.gpu_hours))]

    @property
    def has_tokens(self) -> bool:
        return isinstance(self.scenario, LlmScenario)

    @property
    def objectives(self) -> list[Objective]:
        return objectives_of(self.scenario)

    @property
    def slo(self) -> str:
        return f"{self.scenario.percentile:g}% within {' and '.join(map(self._name, self.objectives))}"

    @property
    def verdict(self) -> str:
        result = self.warmline.result
        shares = [format_share(result.objective_attainments[each.place]) for each in self.objectives]
        shares[0] += f" of {result.requests:,} requests"
        parts = (f"{share} within {self._name(each)}" for share, each in zip(shares, self.objectives, strict=True))
        return (
            f"Warmline {'meets' if self.warmline.meets_slo else 'misses'} the SLO: {', '.join(parts)}, "
            f"on {result.gpu_hours:,.2f} GPU-hours."
        )

    @property
    def all_notes(self) -> list[str]:
        about_peers = [_ABOUT_PEERS + ("" if self.has_tokens else _ABOUT_CLAIRVOYANT)] if self.rivals else []
        return [*self.notes, SIMULATED, *[ABOUT_ENGINE] * self.has_tokens, *about_peers]

    @property
    def answer(self) -> Answer:
        contest = Contest(self.entries, self.scenario.percentile)
        sections = [
            Section("What was replayed", facts=self._settings()),
            Section("Warmline over time", charts=[Timeline(self.warmline.result.timeline, self.scenario)]),
            Section(
                "Cost and attainment",
                [] if self.rivals else ["--compare adds other autoscalers."],
                table=self._table(),
                charts=[contest],
                word_columns=(0, 1, 7),
            ),
        ]
        if len(self.objectives) > 1:
            sections.append(Section("Each objective", table=self._objective_table(), word_columns=(0, 1)))
        return Answer(self.verdict, sections, notes=self.all_notes)

    def _name(self, objective: Objective) -> str:
        return str(objective) if self.has_tokens else format_duration(objective.target_s)

    def _settings(self) -> list[tuple[str, str]]:
        scenario = self.scenario
        trace, cluster = scenario.trace, scenario.cluster
        arrivals = "Poisson arrivals" if isinstance(trace, RateTrace) else "recorded arrivals"
        spread = f" give or take {cluster.cold_start_spread:.0%}" if cluster.cold_start_spread else ""
        return [
            (
                "Policy",
                f"{self.policy_name}: {self.slo}, {scenario.min_replicas} to {scenario.max_replicas} replicas, "
                f"starting from {scenario.initial_replicas}",
            ),
            (
                "Trace",
                f"{self.trace_name}: {format_duration(trace.duration_s)} of {arrivals}, "
                f"{format_rate(float(rates_by_minute(trace).max()))} in the busiest minute",
            ),
            *describe_server(scenario),
            (
                "Cluster",
                f"cold start {format_duration(cluster.cold_start_s)}{spread}, "
                f"scrape {format_duration(cluster.scrape_interval_s)}, tick {format_duration(self.tick_s)}, "
                f"seed {scenario.seed}",
            ),
        ]

    def _table(self) -> list[list[str]]:
        """The header, then a row for each of `entries`."""
        rows = [["Contestant", "SLO", "Attainment", "Worst hour", "GPU-hours", "x Warmline", "Changes", "Target"]]
        for entry in self.entries:
            result = entry.result
            rows.append(
                [
                    entry.title,
                    "met" if entry.meets_slo else MISSED,
                    format_share(result.attainment),
                    format_share(result.worst_hour_attainment),
                    f"{result.gpu_hours:,.2f}",
                    f"{result.gpu_hours / own:.2f}" if (own := self.warmline.result.gpu_hours) else "",
                    f"{result.replica_changes:,}",
                    "none" if entry.target is None else f"{entry.target:g} {entry.target_unit}",
                ]
            )
        return rows if self.rivals else [[*row[:5], row[6]] for row in rows]

    def _objective_table(self) -> list[list[str]]:
        """As `_table`, for each objective by itself."""
        rows = [["Contestant", "SLO", *(each.title for each in self.objectives)]]
        for entry in self.entries:
            shares = (format_share(entry.result.objective_attainments[each.place]) for each in self.objectives)
            rows.append([entry.title, "met" if entry.meets_slo else MISSED, *shares])
        return rows


def describe_server(scenario: Scenario | LlmScenario) -> list[tuple[str, str]]:
    gpus = format_count(scenario.server.gpus, "GPU")
    if isinstance(scenario, Scenario):
        server = scenario.server
        batch = f"a batch of b takes {server.alpha_s * 1000:g}ms x b + {server.beta_s * 1000:g}ms"
        if times_s := server.batch_times_s:
            batch = f"a batch of b takes {times_s[0] * 1000:.4g}ms to {times_s[-1] * 1000:.4g}ms by the profile's table"
        batch += f", give or take {server.service_spread:.0%}" if server.service_spread >= 0.005 else ""
        batch += f", times its {'largest' if server.inputs.padded else 'mean'} input's size" * server.inputs.vary
        batch += f", then a gap of {server.gap_s * 1000:g}ms" if server.gap_s else ""
        front = [f"{scenario.balancer.method} balancing"] * (scenario.balancer.method != "random")
        if scenario.clients.timeout_s < math.inf:
            front.append(f"give up after {format_duration(scenario.clients.timeout_s)}")
        return [
            (
                "Replica",
                f"{batch}, b up to {server.max_batch}; at most {format_rate(server.max_requests_per_s)} on {gpus}",
            ),
            *[("Clients", "; ".join(front))] * bool(front),
        ]
    engine, (prompts, outputs) = scenario.server, scenario.sizes
    [prefill_s] = engine.timings.prefill.at(np.array([engine.step_tokens], float))
    alone_s, full_s = engine.timings.decode.at(np.array([1, engine.max_running], float))
    return [
        ("Tokens", f"{prompts.mean():,.0f} in a prompt and {outputs.mean():,.0f} in an output, on average"),
        (
            "Replica",
            f"{engine.kv_cache_tokens:,} tokens of KV cache; "
            f"at most {format_rate(most_requests_per_s(scenario))} on {gpus}",
        ),
        (
            "Step",
            f"{prefill_s * 1000:.4g}ms to prefill {engine.step_tokens:,} tokens; "
            f"{alone_s * 1000:.4g}ms to decode for one request, {full_s * 1000:.4g}ms for {engine.max_running:,}",
        ),
    ]


def time_unit(duration_s: float) -> tuple[str, int]:
    """For the axis of so long a trace: its name, and its seconds."""
    units = (("Days", 86400), ("Hours", 3600), ("Minutes", 60))
    return next((unit for unit in units if duration_s >= 3 * unit[1]), ("Seconds", 1))
