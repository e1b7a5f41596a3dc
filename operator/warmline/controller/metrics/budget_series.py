"""Each budget's series. Only the leader has them."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from warmline.controller.budgets.sync import BudgetSync

# Name, without the `warmline_` prefix, and help.
BUDGET_GAUGES = {
    "budget_gpus": "The budget's size, in GPUs.",
    "budget_held_gpus": "GPUs that the budget's policies hold or have ordered, plus its spare GPUs.",
    "budget_spare_gpus": "The budget's spare GPUs.",
    "budget_wanted_gpus": "GPUs that its policies would have without the budget.",
    "budget_cut_members": "Policies whose WithinBudget condition has another reason than Granted.",
}


class BudgetMetrics(Collector):
    def __init__(self, budget_sync: BudgetSync) -> None:
        self._budget_sync = budget_sync

    def collect(self) -> Iterator[Metric]:
        gauges = [
            GaugeMetricFamily(f"warmline_{name}", text, labels=["budget"]) for name, text in BUDGET_GAUGES.items()
        ]
        for name, (gpus, status) in self._budget_sync.latest.items():
            for gauge, value in zip(
                gauges, (gpus, status.held_gpus, status.spare_gpus, status.wanted_gpus, status.cut_count), strict=True
            ):
                if value is not None:
                    gauge.add_metric([name], value)
        yield from gauges
