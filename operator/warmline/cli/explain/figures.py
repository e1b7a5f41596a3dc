"""An explanation as JSON's values."""

from dataclasses import asdict
from typing import Any

from warmline.tools.explain.explanation import Explanation
from warmline.tools.explain.problems import seconds_of

_DURATIONS = {"alpha", "beta", "least_time_per_output_token", "target", "duration", "lead_time", "demand_history"}
_DURATIONS |= {"node", "image", "model_load", "follower_delay", "mean_wait", "longest_wait"}


def as_figures(told: Explanation) -> dict[str, Any]:
    status = _with_units(told.status.model_dump(mode="json", by_alias=False))
    return {
        "namespace": told.namespace,
        "name": told.name,
        "workload": told.target,
        "mode": told.spec.mode.value if told.spec else None,
        "freshness": told.freshness,
        "age_s": told.age_s,
        **{
            key: status[key]
            for key in ("current_replicas", "ready_replicas", "desired_replicas", "published_replicas", "gpus")
        },
        "decision": status["last_decision"],
        "steps": list(map(asdict, told.steps)),
        **{key: status[key] for key in ("capacity", "cold_start", "slo", "activator")},
        "problems": list(map(asdict, told.problems)),
        "recent": list(map(asdict, told.recent)),
    }


def _with_units(value: Any) -> Any:
    """Keys as every command has them: durations in seconds, as in lead_time_s, and rates as in items_per_s."""
    if isinstance(value, list):
        return list(map(_with_units, value))
    if not isinstance(value, dict):
        return value
    durations = {f"{key}_s": value[key] and seconds_of(value[key]) for key in value if key in _DURATIONS}
    others = {key: each for key, each in value.items() if key not in _DURATIONS}
    return durations | {key.replace("_per_second", "_per_s"): _with_units(each) for key, each in others.items()}
