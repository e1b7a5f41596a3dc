"""What a replay found: as an answer with its JSON, and as a CSV timeline."""

import csv
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

from warmline.api.duration import format_duration
from warmline.sim.compare import Entry
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.replay import Scenario
from warmline.sim.trace import RateTrace, rates_by_minute
from warmline.tools.replay.cost import cost_columns, cost_figures, cost_over_trace
from warmline.tools.replay.scenario import describe_server
from warmline.tools.report.answer import MISSED, SIMULATED, Answer, Contest, Section, Timeline
from warmline.tools.report.objectives import ABOUT_ENGINE, Objective, objectives_of
from warmline.wording import format_rate, format_share

_ABOUT_PEERS = (
    "The peers are models of published rules, not the programs themselves. Each has the cheapest target that a search "
    "found to meet the SLO on this very run, or else its most generous one."
)
_ABOUT_CLAIRVOYANT = " Clairvoyant is told the future: it shows what is possible, but is not proven to be the best."
_COLUMNS = ("time_s", "desired_replicas", "ready_replicas", "reason", "rate_rps", "latency_s", "misses")
# A language model's further columns, with the tick's field for each.
_TOKEN_TIMES = {"time_to_first_token_s": "first_token_s", "time_per_output_token_s": "per_output_token_s"}


@dataclass(frozen=True, slots=True)
class Summary:
    policy_name: str
    trace_name: str
    scenario: Scenario | LlmScenario
    tick_s: float
    # Of a GPU for an hour.
    price: float | None
    warmline: Entry
    peers: Sequence[Entry]
    notes: Sequence[str]

    def answer(self) -> Answer:
        scenario, result = self.scenario, self.warmline.result
        # Those that meet the SLO come first, the cheapest at the top.
        entries = [self.warmline, *sorted(self.peers, key=lambda entry: (not entry.meets_slo, entry.result.gpu_hours))]
        table = self._table(entries)
        sections = [
            Section(
                "Cost and attainment",
                [] if self.peers else ["--compare adds other autoscalers."],
                table=table,
                charts=[Contest(entries, scenario.percentile)] if self.peers else [],
                word_columns=(0, 1, len(table[0]) - 1) if self.peers else (0, 1),
            ),
            Section("Warmline over time", charts=[Timeline(result.timeline, scenario)]),
            Section("What was replayed", facts=self._settings()),
        ]
        if len(self._objectives) > 1:
            sections.insert(1, Section("Each objective", table=self._objective_table(entries), word_columns=(0, 1)))
        notes = [*self.notes, SIMULATED, *[ABOUT_ENGINE] * self._has_tokens]
        if self.peers:
            notes.append(_ABOUT_PEERS + ("" if self._has_tokens else _ABOUT_CLAIRVOYANT))
        return Answer(
            self._verdict(),
            sections,
            self._figures() | {"notes": notes},
            notes,
            cost=cost_over_trace(result.gpu_hours, scenario.trace.duration_s, self.price),
            title=f"Warmline replay: {self.policy_name}",
        )

    def timeline_csv(self) -> str:
        token_times = _TOKEN_TIMES if self._has_tokens else {}
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow([*_COLUMNS, *token_times])
        for tick in self.warmline.result.timeline:
            times_s = (getattr(tick, field) for field in ("latency_s", *token_times.values()))
            latency, *others = ("" if math.isnan(time_s) else f"{time_s:.4g}" for time_s in times_s)
            decision = (f"{tick.time_s:.12g}", tick.desired_replicas, tick.ready_replicas, tick.reason)
            writer.writerow((*decision, f"{tick.requests_per_s:.6g}", latency, tick.misses, *others))
        return out.getvalue()

    @property
    def _has_tokens(self) -> bool:
        return isinstance(self.scenario, LlmScenario)

    @property
    def _objectives(self) -> list[Objective]:
        return objectives_of(self.scenario)

    def _name(self, objective: Objective) -> str:
        return str(objective) if self._has_tokens else format_duration(objective.target_s)

    def _verdict(self) -> str:
        result = self.warmline.result
        shares = [format_share(result.objective_attainments[each.place]) for each in self._objectives]
        shares[0] += f" of {result.requests:,} requests"
        parts = (f"{share} within {self._name(each)}" for share, each in zip(shares, self._objectives, strict=True))
        return f"Warmline {'meets' if self.warmline.meets_slo else 'misses'} the SLO: {', '.join(parts)}."

    def _settings(self) -> list[tuple[str, str]]:
        scenario = self.scenario
        trace, cluster = scenario.trace, scenario.cluster
        arrivals = "Poisson arrivals" if isinstance(trace, RateTrace) else "recorded arrivals"
        spread = f" give or take {cluster.cold_start_spread:.0%}" if cluster.cold_start_spread else ""
        slo = f"{scenario.percentile:g}% within {' and '.join(map(self._name, self._objectives))}"
        return [
            (
                "Policy",
                f"{self.policy_name}: {slo}, {scenario.min_replicas} to {scenario.max_replicas} replicas, "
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

    def _table(self, entries: Sequence[Entry]) -> list[list[str]]:
        own_gpu_hours, rows = self.warmline.result.gpu_hours, []
        for entry in entries:
            result = entry.result
            row = {
                "Autoscaler": entry.title,
                "SLO": "met" if entry.meets_slo else MISSED,
                "Attainment": format_share(result.attainment),
                "Worst hour": format_share(result.worst_hour_attainment),
                **cost_columns(result.gpu_hours, self.price),
            }
            if self.peers:
                row["Cost vs Warmline"] = f"{result.gpu_hours / own_gpu_hours:.2f}" if own_gpu_hours else ""
            row["Changes"] = f"{result.replica_changes:,}"
            if self.peers:
                row["Target"] = "none" if entry.target is None else f"{entry.target:g} {entry.target_unit}"
            rows.append(row)
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def _objective_table(self, entries: Sequence[Entry]) -> list[list[str]]:
        rows = [["Autoscaler", "SLO", *(each.title for each in self._objectives)]]
        for entry in entries:
            shares = (format_share(entry.result.objective_attainments[each.place]) for each in self._objectives)
            rows.append([entry.title, "met" if entry.meets_slo else MISSED, *shares])
        return rows

    def _figures(self) -> dict[str, object]:
        scenario = self.scenario
        figures = self._results(self.warmline) | {
            "simulated": True,
            "policy_name": self.policy_name,
            "slo_s": next((each.target_s for each in self._objectives if each.name == "latency"), None),
            "percentile": scenario.percentile,
            "duration_s": scenario.trace.duration_s,
            "initial_replicas": scenario.initial_replicas,
            "gpus_per_replica": scenario.server.gpus,
            "seed": scenario.seed,
        }
        if self.peers:
            figures["peers"] = [
                {"key": entry.key, "name": entry.title, "target": entry.target, "target_unit": entry.target_unit}
                | self._results(entry)
                for entry in self.peers
            ]
        return figures

    def _results(self, entry: Entry) -> dict[str, object]:
        result = entry.result
        return {
            "requests": result.requests,
            "attainment": result.attainment,
            **cost_figures(result.gpu_hours, self.scenario.trace.duration_s, self.price),
            "meets_slo": entry.meets_slo,
            "misses": result.misses,
            "worst_hour_attainment": result.worst_hour_attainment,
            "replica_changes": result.replica_changes,
            "objectives": [
                {
                    "name": each.name,
                    "target_s": each.target_s,
                    "attainment": result.objective_attainments[each.place],
                    "misses": result.objective_misses[each.place],
                    "meets_slo": result.objective_attainments[each.place] >= self.scenario.percentile / 100,
                }
                for each in self._objectives
            ],
        }
