"""Every reason and condition that Warmline reports. Status, events and metrics all use these values."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a decision is what it is."""

    DEMAND = "Demand"
    QUEUE_PRESSURE = "QueuePressure"
    EXCESS_CAPACITY = "ExcessCapacity"
    STEADY = "Steady"
    LEARNING = "Learning"
    SCALE_DOWN_DELAYED = "ScaleDownDelayed"
    SCALE_UP_LIMITED = "ScaleUpLimited"
    UNEXPLAINED_GPU_ACTIVITY = "UnexplainedGPUActivity"
    WARM_MINIMUM = "WarmMinimum"
    MAX_REPLICAS = "MaxReplicas"
    FALLBACK = "Fallback"
    PAUSED = "Paused"
    SCALED_TO_ZERO = "ScaledToZero"
    PROMETHEUS_UNAVAILABLE = "PrometheusUnavailable"
    NO_METRICS = "NoMetrics"
    UNKNOWN_MODEL = "UnknownModel"
    PARTIAL_METRICS = "PartialMetrics"
    PODS_NOT_READY = "PodsNotReady"
    REQUESTS_STALLED = "RequestsStalled"
    REQUESTS_FAILING = "RequestsFailing"
    EMPTY_SELECTOR = "EmptySelector"
    TARGET_NOT_FOUND = "TargetNotFound"
    FAILED_GET_SCALE = "FailedGetScale"
    INVALID_POLICY = "InvalidPolicy"
    POLICY_STUCK = "PolicyStuck"


class ConditionType(StrEnum):
    READY = "Ready"
    ABLE_TO_SCALE = "AbleToScale"
    SCALING_ACTIVE = "ScalingActive"
    SCALING_LIMITED = "ScalingLimited"
    SLO_ATTAINABLE = "SLOAttainable"
    BOTTLENECK_OUTSIDE_GPU = "BottleneckOutsideGPU"
    REPLICA_SHORTAGE = "ReplicaShortage"
    STUCK = "Stuck"
