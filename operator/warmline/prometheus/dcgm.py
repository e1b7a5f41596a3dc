"""dcgm-exporter's series: each GPU's engine activity, and the faults of those that have any."""

from functools import partial

from warmline.prometheus.gpu_series import device_errors, marked, slow_clocks
from warmline.prometheus.promql import without_copies
from warmline.prometheus.scope import Scope
from warmline.prometheus.settings import SignalSettings

# Each under its name before dcgm-exporter 4.9, and since.
ENGINE_ACTIVE = ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO")
_LAST_XID = ("DCGM_FI_DEV_XID_ERRORS", "DCGM_FI_DEV_XID_ERROR")
# In megahertz, and in hertz. The exporter gives it without its profiling metrics too.
SM_CLOCK = ("DCGM_FI_DEV_SM_CLOCK", "DCGM_FI_DEV_SM_CLOCK_HERTZ")
_THROTTLE_MASKS = ("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS")
_UUID = "UUID,uuid"
_GPU_LABELS = f"{_UUID},gpu,GPU_I_ID,vgpu"


def labellings(settings: SignalSettings) -> list[tuple[str, str]]:
    """(namespace label, pod label) pairs, in the order that they are tried."""
    if settings.gpu_namespace_label and settings.gpu_pod_label:
        return [(settings.gpu_namespace_label, settings.gpu_pod_label)]
    # Where `exported_pod` exists, `pod` is the exporter's own.
    pairs = [
        ("exported_namespace", "exported_pod"),
        ("namespace", "pod"),
        (settings.namespace_label, settings.pod_label),
    ]
    return list(dict.fromkeys(pairs))


def _pod_labels(pairs: list[tuple[str, str]]) -> str:
    return ",".join(dict.fromkeys(label for pair in pairs for label in pair))


def _by_gpu(scope: Scope, pairs: list[tuple[str, str]], *metrics: str) -> str:
    selectors = " or ".join(scope.under(*pair).select(metric) for pair in pairs for metric in metrics)
    return without_copies(selectors, (_pod_labels(pairs), _GPU_LABELS))


def throttle_watch_query(scope: Scope, pairs: list[tuple[str, str]]) -> str:
    return marked("throttle_watch", _by_gpu(scope, pairs, *_THROTTLE_MASKS) + " < 65536")


def query(scope: Scope, pairs: list[tuple[str, str]]) -> str:
    pod, by_gpu = _pod_labels(pairs), partial(_by_gpu, scope, pairs)

    # The gauge keeps its last code forever, so a code that it already had an hour ago is ignored. That lookup covers
    # all namespaces, since the GPU may have been reassigned. The second offset covers a failed scrape.
    earlier = (f"{scope.select_anywhere(name)} offset {ago}" for name in _LAST_XID for ago in ("60m", "70m"))
    old_xids = f"max by({_UUID})({' or '.join(earlier)})"
    xids = device_errors(by_gpu(*_LAST_XID))
    clocks_mhz = f"(({by_gpu(SM_CLOCK[0])} or {by_gpu(SM_CLOCK[1])} / 1e6) < 100000)"
    masks = by_gpu(*_THROTTLE_MASKS)
    return " or ".join(
        (
            marked("activity", by_gpu(*ENGINE_ACTIVE)),
            marked("xid", f"{xids} unless ({xids} == on({_UUID}) group_left() {old_xids})"),
            # PromQL has no bitwise operators. These are the bits from 0x8 to 0x80, but for a lone 0x10 (sync boost).
            marked("throttle_mask", f"floor(({masks} < 65536) % 256 / 8) * 8 > 0 != 16"),
            marked("clock_share", slow_clocks(clocks_mhz, pod)),
        )
    )
