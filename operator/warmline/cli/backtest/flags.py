"""The flags of `warmline backtest`, checked, with durations in seconds."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from warmline.cli.backtest.command import BacktestOptions
from warmline.cli.errors import refuse
from warmline.servers.reading.server import ServerType
from warmline.tools import window
from warmline.tools.flags import checked, duration, refuse_flags
from warmline.tools.replay.traffic import MAX_DAYS, MAX_TICKS


class BacktestFlags(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    since_s: int
    until_s: int | None
    policy: Path | None
    policy_name: str | None
    slo_s: Annotated[float | None, *duration("slo", "1ms", "1h")]
    ttft_s: Annotated[float | None, *duration("ttft", "1ms", "1h")]
    tpot_s: Annotated[float | None, *duration("tpot", "1ms", "1h")]
    percentile: float | None = Field(ge=50, le=99.99)
    model: str | None
    step: list[str] | None
    profile: Path | None
    model_config_file: Path | None
    max_num_seqs: int | None = Field(ge=1, le=4096)
    max_num_batched_tokens: int | None = Field(ge=1, le=2**20)
    cold_start_s: Annotated[float | None, *duration("cold_start", "1s", "6h")]
    gpus_per_replica: float | None = Field(ge=0.01, le=1024)
    price: float | None = Field(ge=0, le=1e12)
    tick_s: Annotated[float, *duration("tick", "1s", "5m")]
    seed: int = Field(ge=0)

    @classmethod
    def check(cls, options: BacktestOptions) -> Self:
        """Ends the command if any flag is wrong."""
        times = {
            "since_s": window.length_of("--since", options.since, MAX_DAYS * 86_400),
            "until_s": None if options.until is None else window.time_of("--until", options.until),
        }
        flags = checked(cls, vars(options) | times)
        if flags.policy_name and not flags.policy:
            refuse("--policy-name: this is for use with --policy; leave it out")
        return flags

    @property
    def times_s(self) -> dict[str, float]:
        """Those that were given, by their fields in an SLO."""
        times_s = {
            "latency_s": self.slo_s,
            "time_to_first_token_s": self.ttft_s,
            "time_per_output_token_s": self.tpot_s,
        }
        return {name: time_s for name, time_s in times_s.items() if time_s}

    def check_server(self, server: ServerType) -> None:
        batches = {"--profile": self.profile, "--model-config": self.model_config_file, "--step": self.step}
        tokens = {"--ttft": self.ttft_s, "--tpot": self.tpot_s, "--max-num-seqs": self.max_num_seqs}
        tokens["--max-num-batched-tokens"] = self.max_num_batched_tokens
        for kind, what, given in (
            ("batches", "a server that runs batches", batches),
            ("tokens", "a language model", tokens),
        ):
            if server.tells != kind:
                refuse_flags((flag for flag in given if given[flag]), f"for {what}, and these pods run {server.name}")

    def check_ticks(self, length_s: int) -> None:
        if length_s / self.tick_s > MAX_TICKS:
            refuse(f"that would be over {MAX_TICKS:,} decisions; shorten --since, or lengthen --tick")
