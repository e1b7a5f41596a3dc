"""The settings of the sleeping stand-in model, and Triton's configuration for it."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Model:
    """A batch of b items takes alpha x b + beta. The defaults hold a 600 ms p99 up to about 25 items/s an instance."""

    name: str = "detector"
    alpha_s: float = 0.010
    beta_s: float = 0.160
    max_batch_size: int = 8
    max_queue_delay_s: float = 0
    max_queue_size: int = 0
    """Triton refuses a request that finds so many waiting. Zero is no limit."""
    instances: int = 1
    load_delay_s: float = 0
    """Added to the time that a pod needs to start, some 3 s on an idle machine."""
    summaries: bool = True
    grpc: bool = False
    knee_items: int = 0
    past_knee_s: float = 0
    """Each item of a batch beyond the first `knee_items` adds this too, as on a GPU that is full."""
    gap_s: float = 0
    """Idle time after each batch. No compute counter shows it: see image/gap_model.py."""
    padded: bool = False
    """Whether each INPUT is a length, as a factor on the time. A batch then takes the time of its longest."""

    def __post_init__(self) -> None:
        if self.gap_s and self.instances > 1:
            raise ValueError("A model with gaps must have one instance, since a gap stops every instance")

    def batch_s(self, items: int) -> float:
        """Without the gap."""
        return self.alpha_s * items + self.beta_s + self.past_knee_s * max(0, items - self.knee_items)

    def slower(self, factor: float) -> "Model":
        """Batches take `factor` times as long. Gaps stay as they are."""
        times = ("alpha_s", "beta_s", "past_knee_s")
        return replace(self, **{name: factor * getattr(self, name) for name in times})

    @property
    def gap_model_name(self) -> str:
        return f"{self.name}-gap"

    @property
    def triton_flags(self) -> list[str]:
        """What the server needs to run this model."""
        return ["--rate-limit=execution_count"] if self.gap_s else []

    def config(self) -> str:
        """Its config.pbtxt. It takes INPUT, one FP32 an item, and gives OUTPUT."""
        names = ("alpha_s", "beta_s", "load_delay_s", "knee_items", "past_knee_s", "gap_s", "gap_model_name", "padded")
        lines = [
            'backend: "python"',
            f"max_batch_size: {self.max_batch_size}",
            'input { name: "INPUT" data_type: TYPE_FP32 dims: 1 }',
            'output { name: "OUTPUT" data_type: TYPE_FP32 dims: 1 }',
            f"instance_group {{ kind: KIND_CPU count: {self.instances} {_limiter(_LAST) if self.gap_s else ''} }}",
            "dynamic_batching {",
            f"  max_queue_delay_microseconds: {round(self.max_queue_delay_s * 1e6)}",
            f"  default_queue_policy {{ max_queue_size: {self.max_queue_size} }}",
            "}",
            *(f'parameters {{ key: "{name}" value {{ string_value: "{getattr(self, name)}" }} }}' for name in names),
        ]
        return "\n".join(lines)

    def gap_config(self) -> str:
        """The config.pbtxt of image/gap_model.py."""
        lines = [
            'backend: "python"',
            'input { name: "SECONDS" data_type: TYPE_FP32 dims: 1 }',
            'output { name: "UNUSED" data_type: TYPE_FP32 dims: 1 }',
            f"instance_group {{ kind: KIND_CPU count: 1 {_limiter(_FIRST)} }}",
        ]
        return "\n".join(lines)


# The model of the demo and of the long live benchmark. It holds a 600 ms p99 up to about 20 items/s, and can do 27.
WITH_KNEE_AND_GAPS = Model(alpha_s=0, beta_s=0.120, knee_items=4, past_knee_s=0.030, gap_s=0.050)

# Of two models that wait, the rate limiter runs the one with the lower product of its priority and its executions.
_FIRST, _LAST = 1, 1000


def _limiter(priority: int) -> str:
    return f'rate_limiter {{ resources {{ name: "turn" count: 1 }} priority: {priority} }}'
