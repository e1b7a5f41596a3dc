"""The flags of `warmline backtest`. `--help` imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from warmline.tools.flags import Flags, duration, flag, number

if TYPE_CHECKING:
    from warmline.servers.reading.server import ServerType


def _read_since_s(text: str) -> int:
    from warmline.tools.replay.traffic import MAX_DAYS
    from warmline.tools.window import length_of

    return length_of("--since", text, MAX_DAYS * 86_400)


def _read_until_s(text: str) -> int:
    from warmline.tools.window import time_of

    return time_of("--until", text)


@dataclass(frozen=True)
class PolicyFlags(Flags):
    """The policy."""

    ttft_s: float | None = duration("Language model: the longest time to first token.", "1ms", "1h")
    tpot_s: float | None = duration("The longest mean time per output token.", "1ms", "1h")
    percentile: float | None = number("PERCENT", "The share that must be within it: the policy's, or 99.", 50, 99.99)
    policy_name: str | None = flag("NAME", "Which, if the manifest has several.")
    model: str | None = flag("NAME", "The model that clients call, if several are busy.")
    step: list[str] | None = flag("NAME", "An ensemble's step. Repeatable; by default the counters tell.")


@dataclass(frozen=True)
class SimulationFlags(Flags):
    """The simulation."""

    profile: Path | None = flag("FILE", "Triton: the newest pods' speed. By default it is learned.")
    model_config: Path | None = flag("FILE", "Triton: a config.pbtxt to take the batching settings from.")
    max_num_seqs: int | None = number("N", "vLLM: the most requests that run at once. By default a range.", 1, 4096)
    max_num_batched_tokens: int | None = number("N", "vLLM: the most tokens in a step. By default 2048.", 1, 2**20)
    cold_start_s: float | None = duration("From a pod's creation to Ready. By default it is measured.", "1s", "6h")
    gpus_per_replica: float | None = number("N", "By default what the workload asks for, or else 1.", 0.01, 1024)
    tick_s: float = duration("How often Warmline decides.", "1s", "5m", default="15s")
    runs: int | None = number("N", "How many times to replay it. By default up to 12, if the history is short.", 1, 100)
    seed: int = number("N", "The same seed gives the same result.", 0, 2**64, default=0)


@dataclass(frozen=True)
class BacktestFlags(SimulationFlags, PolicyFlags):
    slo_s: float | None = duration("The longest that a request may take, as in 200ms.", "1ms", "1h")
    policy: Path | None = flag("FILE", "A manifest, such as `warmline init` prints.")
    since_s: int = flag("DURATION", "How far to look back, up to 31d.", "7d", _read_since_s, is_text=True)
    until_s: int | None = flag(
        "TIME", "Look back from then, as in 2026-03-01T14:30:00Z.", None, _read_until_s, is_text=True
    )
    price: float | None = number("PRICE", "The price of one GPU-hour, in any currency.", 0, 1e12)

    def __post_init__(self) -> None:
        if not self.policy:
            self.refuse("for use with --policy", "--policy-name")

    @property
    def times_s(self) -> dict[str, float]:
        """Those that were given, by their fields in an SLO."""
        times_s = {
            "latency_s": self.slo_s,
            "time_to_first_token_s": self.ttft_s,
            "time_per_output_token_s": self.tpot_s,
        }
        return {name: time_s for name, time_s in times_s.items() if time_s}

    def check_server(self, server: "ServerType") -> None:
        runs = f"and these pods run {server.name}"
        if server.tells != "batches":
            self.refuse(f"for a server that runs batches, {runs}", "--profile", "--model-config", "--step")
        if server.tells != "tokens":
            self.refuse(
                f"for a language model, {runs}", "--ttft", "--tpot", "--max-num-seqs", "--max-num-batched-tokens"
            )
