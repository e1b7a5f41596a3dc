"""The series of `warmline agent`, for nodes without dcgm-exporter."""

from functools import partial

from warmline.prometheus.promql import Scope
from warmline.signals.gpu_series import device_errors, marked, slow_clocks

LABELLING = ("workload_namespace", "workload_pod")
_POD = ",".join(LABELLING)


def _by_gpu(scope: Scope, measure: str, *terms: str) -> str:
    selector = scope.select_where(f"warmline_agent_gpu_{measure}", LABELLING[0], *terms)
    return f"max by({_POD},gpu,uuid,gpu_instance,shared,reason)({selector})"


def throttle_watch_query(scope: Scope) -> str:
    return marked("throttle_watch", f"max by({_POD})({_by_gpu(scope, 'throttled')})")


def query(scope: Scope) -> str:
    by_gpu = partial(_by_gpu, scope)
    return " or ".join(
        (
            marked("agent_activity", by_gpu("activity_ratio")),
            marked("xid", device_errors(by_gpu("last_xid"))),
            marked("throttled", by_gpu("throttled", 'reason!="power_cap"') + " == 1"),
            marked("clock_share", slow_clocks(by_gpu("clock_hertz", 'clock="sm"'), _POD)),
        )
    )
