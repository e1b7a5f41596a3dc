"""Readings of the operator's process, of its /metrics, and of Prometheus."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import requests

from benchmarks.scale.series import PENDING, SURGING_QUEUE


def cpu_s(pid: int) -> float:
    """User and system time of all of its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(pid: int, field: str) -> float:
    found = re.search(rf"^{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    if found is None:
        raise ProcessLookupError(f"process {pid} has ended")
    return int(found[1]) / 1024


def _get(url: str, **parameters: str) -> requests.Response:
    with requests.Session() as session:
        session.trust_env = False
        answer = session.get(url, params=parameters, timeout=60)
    answer.raise_for_status()
    return answer


class Metrics:
    """One reading of a /metrics page."""

    def __init__(self, base_url: str) -> None:
        self.text = _get(f"{base_url}/metrics").text

    def by_labels(self, name: str) -> Mapping[str, float]:
        lines = re.findall(rf"\n{name}(\{{.*\}})? (\S+)", self.text)
        return {labels: float(value) for labels, value in lines}

    def total(self, name: str, labels_containing: str = "") -> float:
        return sum(value for labels, value in self.by_labels(name).items() if labels_containing in labels)


def queries_served(prometheus_url: str) -> float:
    """Every request to Prometheus's API so far, whatever its kind or its outcome."""
    return Metrics(prometheus_url).total("prometheus_http_requests_total", 'handler="/api/')


def first_surging_scrape_s(prometheus_url: str, policy: str, since_s: float, until_s: float) -> float | None:
    namespace, name = policy.split("/")
    query = f'{PENDING}{{namespace="{namespace}",pod=~"{name}-[^-]+-[^-]+"}}[{round(until_s - since_s)}s]'
    pods = _get(f"{prometheus_url}/api/v1/query", query=query, time=str(until_s)).json()["data"]["result"]
    return min((at_s for pod in pods for at_s, value in pod["values"] if float(value) > SURGING_QUEUE), default=None)
