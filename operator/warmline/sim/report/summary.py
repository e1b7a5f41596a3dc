"""What a replay found, in the words that the terminal and the page share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from warmline.api.duration import format_duration
from warmline.sim.compare import Entry
from warmline.sim.replay import Scenario
from warmline.sim.trace import RateTrace, rates_by_minute

SIMULATED = "These figures are simulated, not measured."
ABOUT_PEERS = (
    "The peers are models of published rules, not the programs themselves. Each has the cheapest target that a search "
    "found to meet the SLO on this very run, or else its most generous one. Clairvoyant is told the future: it is a "
    "yardstick, not a proven optimum."
)


@dataclass(frozen=True, slots=True)
class Summary:
    policy_name: str
    trace_name: str
    scenario: Scenario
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
    def slo(self) -> str:
        return f"{self.scenario.percentile:g}% within {format_duration(self.scenario.slo_s)}"

    @property
    def verdict(self) -> str:
        result = self.warmline.result
        return (
            f"Warmline {'meets' if self.warmline.meets_slo else 'misses'} the SLO: {format_share(result.attainment)} "
            f"of {result.requests:,} requests within {format_duration(self.scenario.slo_s)}, "
            f"on {result.gpu_hours:,.2f} GPU-hours."
        )

    @property
    def caveats(self) -> list[str]:
        return [SIMULATED, ABOUT_PEERS] if self.rivals else [SIMULATED]

    def settings(self) -> list[tuple[str, str]]:
        scenario = self.scenario
        trace, server, cluster = scenario.trace, scenario.server, scenario.cluster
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
            (
                "Replica",
                f"a batch of b takes {server.alpha_s * 1000:g}ms x b + {server.beta_s * 1000:g}ms, "
                f"b up to {server.max_batch}; at most {format_rate(server.max_requests_per_s)} on one GPU",
            ),
            (
                "Cluster",
                f"cold start {format_duration(cluster.cold_start_s)}{spread}, "
                f"scrape {format_duration(cluster.scrape_interval_s)}, tick {format_duration(self.tick_s)}, "
                f"seed {scenario.seed}",
            ),
        ]

    def table(self) -> list[list[str]]:
        """The header, then a row for each of `entries`. All but the first two columns and the last are figures."""
        rows = [["Contestant", "SLO", "Attainment", "Worst hour", "GPU-hours", "x Warmline", "Changes", "Target"]]
        for entry in self.entries:
            result = entry.result
            rows.append(
                [
                    entry.title,
                    "met" if entry.meets_slo else "MISSED",
                    format_share(result.attainment),
                    format_share(result.worst_hour_attainment),
                    f"{result.gpu_hours:,.2f}",
                    f"{result.gpu_hours / self.warmline.result.gpu_hours:.2f}",
                    f"{result.replica_changes:,}",
                    "none" if entry.target is None else f"{entry.target:g} {entry.target_unit}",
                ]
            )
        return rows if self.rivals else [[*row[:5], row[6]] for row in rows]


def format_share(share: float) -> str:
    # Rounded down, so that a miss never reads as the target.
    return f"{math.floor(round(share * 1e4, 6)) / 100:.2f}%"


def format_rate(requests_per_s: float) -> str:
    return f"{requests_per_s:,.0f} req/s" if requests_per_s >= 100 else f"{requests_per_s:.3g} req/s"
