"""The query for a Publish policy's count."""

from collections.abc import Mapping

from warmline.kube.follower import GAUGE
from warmline.prometheus.promql import quote


def gauge_query(namespace: str, policy: str, matchers: Mapping[str, str], namespace_label: str = "namespace") -> str:
    """The chart's ServiceMonitor keeps the policy's `namespace`. An HA pair or a change of leader gives two series."""
    labels = {**matchers, namespace_label: namespace, "policy": policy}
    return f"max({GAUGE}{{{','.join(f'{label}={quote(value)}' for label, value in labels.items())}}})"
