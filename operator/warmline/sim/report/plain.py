"""The results as text, JSON and CSV."""

import csv
import io
import json
import math
import textwrap

from warmline.sim.compare import Entry
from warmline.sim.report.summary import Summary

_WORD_COLUMNS = {"Contestant", "SLO", "Target"}
_PROSE_WIDTH = 100


def as_text(summary: Summary) -> str:
    paragraphs = [
        "\n".join(f"{name:<9}{text}" for name, text in summary.settings()),
        summary.verdict,
        *(_align(table) for table in (summary.table(), summary.objective_table()) if table),
        "\n".join(
            textwrap.fill(text, _PROSE_WIDTH, break_on_hyphens=False) for text in (*summary.notes, *summary.caveats)
        ),
    ]
    return "\n\n".join(paragraphs)


def as_json(summary: Summary) -> str:
    scenario = summary.scenario
    fields = _figures(summary.warmline, summary) | {
        "simulated": True,
        "policy": summary.policy_name,
        "slo_latency_s": next((each.target_s for each in summary.objectives if each.name == "latency"), None),
        "slo_percentile": scenario.percentile,
        "duration_s": scenario.trace.duration_s,
        "initial_replicas": scenario.initial_replicas,
        "gpus_per_replica": scenario.server.gpus,
        "seed": scenario.seed,
        "notes": [*summary.notes, *summary.caveats],
    }
    if summary.rivals:
        fields["peers"] = [
            {"key": entry.key, "name": entry.title, "target": entry.target, "target_unit": entry.target_unit}
            | _figures(entry, summary)
            for entry in summary.rivals
        ]
    return json.dumps(fields, indent=2, allow_nan=False)


def as_csv(summary: Summary) -> str:
    token_times = ("first_token_s", "per_output_token_s") if summary.has_tokens else ()
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(
        [
            "time_s",
            "desired_replicas",
            "ready_replicas",
            "reason",
            "requests_per_s",
            "latency_s",
            "misses",
            *token_times,
        ]
    )
    writer.writerows(
        (
            f"{tick.time_s:.12g}",
            tick.desired_replicas,
            tick.ready_replicas,
            tick.reason,
            f"{tick.requests_per_s:.6g}",
            _time_cell(tick.latency_s),
            tick.misses,
            *(_time_cell(getattr(tick, name)) for name in token_times),
        )
        for tick in summary.warmline.result.timeline
    )
    return out.getvalue()


def _time_cell(time_s: float) -> str:
    return "" if math.isnan(time_s) else f"{time_s:.4g}"


def _figures(entry: Entry, summary: Summary) -> dict[str, object]:
    result = entry.result
    return {
        "requests": result.requests,
        "attainment": result.attainment,
        "gpu_hours": result.gpu_hours,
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
                "meets_slo": result.objective_attainments[each.place] >= summary.scenario.percentile / 100,
            }
            for each in summary.objectives
        ],
    }


def _align(rows: list[list[str]]) -> str:
    formats = [
        f"{'<' if column[0] in _WORD_COLUMNS else '>'}{max(map(len, column))}" for column in zip(*rows, strict=True)
    ]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
