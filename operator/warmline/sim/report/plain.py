"""The results as text, JSON and CSV."""

import csv
import io
import json
import math
import textwrap
from collections.abc import Sequence

from warmline.sim.compare import Entry
from warmline.sim.replay import Tick
from warmline.sim.report.summary import Summary

_WORD_COLUMNS = {"Contestant", "SLO", "Target"}
_PROSE_WIDTH = 100


def as_text(summary: Summary) -> str:
    paragraphs = [
        "\n".join(f"{name:<9}{text}" for name, text in summary.settings()),
        summary.verdict,
        _align(summary.table()),
        "\n".join(
            textwrap.fill(text, _PROSE_WIDTH, break_on_hyphens=False) for text in (*summary.notes, *summary.caveats)
        ),
    ]
    return "\n\n".join(paragraphs)


def as_json(summary: Summary) -> str:
    scenario = summary.scenario
    fields = _figures(summary.warmline) | {
        "simulated": True,
        "policy": summary.policy_name,
        "slo_latency_s": scenario.slo_s,
        "slo_percentile": scenario.percentile,
        "duration_s": scenario.trace.duration_s,
        "initial_replicas": scenario.initial_replicas,
        "seed": scenario.seed,
        "notes": [*summary.notes, *summary.caveats],
    }
    if summary.rivals:
        fields["peers"] = [
            {"key": entry.key, "name": entry.title, "target": entry.target, "target_unit": entry.target_unit}
            | _figures(entry)
            for entry in summary.rivals
        ]
    return json.dumps(fields, indent=2, allow_nan=False)


def as_csv(timeline: Sequence[Tick]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["time_s", "desired_replicas", "ready_replicas", "reason", "requests_per_s", "latency_s", "misses"])
    writer.writerows(
        (
            f"{tick.time_s:.12g}",
            tick.desired_replicas,
            tick.ready_replicas,
            tick.reason,
            f"{tick.requests_per_s:.6g}",
            "" if math.isnan(tick.latency_s) else f"{tick.latency_s:.4g}",
            tick.misses,
        )
        for tick in timeline
    )
    return out.getvalue()


def _figures(entry: Entry) -> dict[str, object]:
    result = entry.result
    return {
        "requests": result.requests,
        "attainment": result.attainment,
        "gpu_hours": result.gpu_hours,
        "meets_slo": entry.meets_slo,
        "misses": result.misses,
        "worst_hour_attainment": result.worst_hour_attainment,
        "replica_changes": result.replica_changes,
    }


def _align(rows: list[list[str]]) -> str:
    formats = [
        f"{'<' if column[0] in _WORD_COLUMNS else '>'}{max(map(len, column))}" for column in zip(*rows, strict=True)
    ]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
