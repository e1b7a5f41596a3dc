"""The metrics, from their help."""

import re
from collections.abc import Mapping

from scripts.reference.markdown import fill, from_plain, table
from warmline.agent.metrics import AGENT_METRICS, GPU_GAUGES
from warmline.controller.metrics.budget_series import BUDGET_GAUGES
from warmline.controller.metrics.operator_series import OPERATOR_METRICS
from warmline.controller.metrics.readings import POLICY_COUNTERS, POLICY_GAUGES


def metrics_page() -> str:
    return fill(
        "metrics.md",
        policy=_table("warmline_", POLICY_GAUGES | POLICY_COUNTERS),
        budget=_table("warmline_", BUDGET_GAUGES),
        operator=_table("warmline_", OPERATOR_METRICS),
        gpu=_table("warmline_agent_gpu_", GPU_GAUGES),
        agent=_table("warmline_agent_", AGENT_METRICS),
    )


def _table(prefix: str, helps: Mapping[str, str]) -> str:
    """A metric's help ends with its own labels, if it has any: "Labels: a, b." """
    rows = []
    for name, text in helps.items():
        meaning, _, labels = text.partition(" Labels: ")
        rows.append((f"`{prefix}{name}`", re.sub(r"\w+", r"`\g<0>`", labels.rstrip(".")), from_plain(meaning)))
    return table(("Metric", "Own labels", "Meaning"), rows)
