"""A replay's results as JSON and as CSV."""

import csv
import io
import json
import math

from warmline.sim.compare import Entry
from warmline.tools.report.summary import Summary

_COLUMNS = ("time_s", "desired_replicas", "ready_replicas", "reason", "rate_rps", "latency_s", "misses")
# A language model's further columns, with the tick's field for each.
_TOKEN_TIMES = {"time_to_first_token_s": "first_token_s", "time_per_output_token_s": "per_output_token_s"}


def as_json(summary: Summary) -> str:
    scenario = summary.scenario
    fields = _figures(summary.warmline, summary) | {
        "simulated": True,
        "policy_name": summary.policy_name,
        "slo_s": next((each.target_s for each in summary.objectives if each.name == "latency"), None),
        "percentile": scenario.percentile,
        "duration_s": scenario.trace.duration_s,
        "initial_replicas": scenario.initial_replicas,
        "gpus_per_replica": scenario.server.gpus,
        "seed": scenario.seed,
        "notes": summary.all_notes,
    }
    if summary.rivals:
        fields["peers"] = [
            {"key": entry.key, "name": entry.title, "target": entry.target, "target_unit": entry.target_unit}
            | _figures(entry, summary)
            for entry in summary.rivals
        ]
    return json.dumps(fields, indent=2, allow_nan=False)


def as_csv(summary: Summary) -> str:
    token_times = _TOKEN_TIMES if summary.has_tokens else {}
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*_COLUMNS, *token_times])
    writer.writerows(
        (
            f"{tick.time_s:.12g}",
            tick.desired_replicas,
            tick.ready_replicas,
            tick.reason,
            f"{tick.requests_per_s:.6g}",
            _time_cell(tick.latency_s),
            tick.misses,
            *(_time_cell(getattr(tick, field)) for field in token_times.values()),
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
