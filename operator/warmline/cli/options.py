"""The flags that commands share, alone and in groups. One that is left out is None, so a profile can fill it."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


JsonFlag = Annotated[bool, option("--json", None, "Print JSON.")]
StepFlag = Annotated[
    list[str] | None, option("--step", "NAME", "An ensemble's step. Repeatable; by default the counters tell.")
]
UntilFlag = Annotated[str | None, option("--until", "TIME", "Look back from then, as in 2026-03-01T14:30:00Z.")]


def given_in(options: Mapping[str, object], *groups: type) -> list[str]:
    """The flags of these groups that the user gave."""
    return [
        each.annotation.__metadata__[0].default
        for group in groups
        for each in inspect.signature(group).parameters.values()
        if options.get(each.name, each.default) != each.default
    ]


ProfileFlag = Annotated[
    list[Path] | None,
    option("--profile", "FILE", "A replica's speed: what `warmline profile` saved, or its input files. Repeatable."),
]
PriceFlag = Annotated[float | None, option("--price", "PRICE", "The price of one GPU-hour, in any currency.")]
ReportFlag = Annotated[Path | None, option("--report", "OUT.html", "Write a page with charts.")]


@dataclass(frozen=True)
class ReplicaOptions:
    """Any replica."""

    gpus_per_replica: Annotated[
        float | None, option("--gpus-per-replica", "N", "By default the profile's tensor_parallel, or else 1.")
    ] = None
    timeout: Annotated[
        str | None,
        option(
            "--timeout",
            "DURATION",
            "A request that has waited this long fails. On a trace: 30s or twice the SLO; for a language model, 5m.",
        ),
    ] = None
    seed: Annotated[int, option("--seed", "N", "The same seed gives the same result.")] = 0


@dataclass(frozen=True)
class TritonOptions:
    """A Triton replica (these override the profile)."""

    alpha: Annotated[
        str | None, option("--alpha", "DURATION", "The time that each request adds to a batch, as in 25ms.")
    ] = None
    beta: Annotated[str | None, option("--beta", "DURATION", "The time that a batch takes whatever its size.")] = None
    max_batch: Annotated[int | None, option("--max-batch", "N", "The most items in a batch. Each request is one.")] = (
        None
    )
    model_config_file: Annotated[
        Path | None, option("--model-config", "FILE", "A config.pbtxt to take the batching settings from.")
    ] = None
    instances: Annotated[
        int | None, option("--instances", "N", "How many batches a replica runs at once. By default 1.")
    ] = None
    max_queue_delay: Annotated[
        str | None, option("--max-queue-delay", "DURATION", "How long the batcher waits for a batch to fill.")
    ] = None
    preferred_batch_size: Annotated[
        list[int] | None, option("--preferred-batch-size", "N", "A size that is sent at once. Repeatable.")
    ] = None
    max_queue_size: Annotated[
        int | None, option("--max-queue-size", "N", "A pod refuses requests past this many waiting; 0 is no limit.")
    ] = None
    service_spread: Annotated[
        str | None, option("--service-spread", "SHARE", "A batch time's standard deviation over its mean, as in 50%.")
    ] = None
    concurrent_slowdown: Annotated[
        str | None, option("--concurrent-slowdown", "SHARE", "How much each other running batch slows a batch.")
    ] = None


@dataclass(frozen=True)
class EngineOptions:
    """A language model's replica."""

    kv_cache_tokens: Annotated[
        int | None, option("--kv-cache-tokens", "N", "The tokens that a replica's KV cache holds.")
    ] = None
    profile_layout: Annotated[
        str | None, option("--profile-layout", "NAME", "Which of the table's layouts, as in llama2-70b/h100-80gb/4.")
    ] = None
    profile_timings: Annotated[
        Literal["fitted", "table"] | None,
        option("--profile-timings", None, "Lines fitted to the table, by default, or the table itself."),
    ] = None
    step_time: Annotated[
        str | None, option("--step-time", "DURATION", "Without a profile: what a step takes whatever is in it.")
    ] = None
    prefill_token_time: Annotated[
        str | None, option("--prefill-token-time", "DURATION", "What each prompt token adds to a step, as in 95us.")
    ] = None
    decode_token_time: Annotated[
        str | None, option("--decode-token-time", "DURATION", "What each decoding request adds to a step.")
    ] = None
    max_num_batched_tokens: Annotated[int, option("--max-num-batched-tokens", "N", "The most tokens in a step.")] = 2048
    max_num_seqs: Annotated[int, option("--max-num-seqs", "N", "The most requests that run at once.")] = 256


@dataclass(frozen=True)
class ClusterOptions:
    """The simulated cluster."""

    cold_start_spread: Annotated[
        str, option("--cold-start-spread", "SHARE", "Starts vary by up to this share either way, as in 20%.")
    ] = "0"
    scrape_interval: Annotated[str, option("--scrape-interval", "DURATION", "How often pods are scraped.")] = "15s"
    tick: Annotated[str, option("--tick", "DURATION", "How often Warmline decides.")] = "15s"
    summaries: Annotated[bool, option("--summaries", None, "The pods serve Triton's latency summaries.")] = False


@dataclass(frozen=True)
class TraceOptions:
    """Scaling and reading the trace."""

    scale: Annotated[float | None, option("--scale", "FACTOR", "Multiply the trace's load.")] = None
    peak_rate: Annotated[
        float | None, option("--peak-rate", "RATE", "Scale the busiest minute to this many requests a second.")
    ] = None
    time_column: Annotated[
        str | None, option("--time-column", "COLUMN", "The trace's times, by name or by number from 1.")
    ] = None
    time_unit: Annotated[
        Literal["ns", "us", "ms", "s", "m", "h", "d"] | None,
        option("--time-unit", None, "The unit of times that are plain numbers."),
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, option("--date-order", None, "For dates such as 01/02/2025.")
    ] = None
    sum_series: Annotated[
        bool, option("--sum", None, "Add up an archive's files, a query's series, or rows with the same time.")
    ] = False
    values: Annotated[
        Literal["rate", "per-minute", "count", "counter", "none"] | None,
        option("--values", None, "Requests a second, a minute, in the interval or so far; none: a row a request."),
    ] = None
    value_column: Annotated[
        list[str] | None, option("--value-column", "COLUMN", "The trace's load. Repeat it to add columns up.")
    ] = None
    gaps: Annotated[
        Literal["refuse", "hold", "zero"], option("--gaps", None, "What to do where the trace has no data.")
    ] = "refuse"
    zero_is_gap: Annotated[bool, option("--zero-is-gap", None, "Take a load of 0 as no data.")] = False
    prompt_column: Annotated[str | None, option("--prompt-column", "COLUMN", "The trace's prompt tokens.")] = None
    output_column: Annotated[str | None, option("--output-column", "COLUMN", "The trace's output tokens.")] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, option("--decimal", None, "The decimal mark, for numbers such as 1,234.")
    ] = None


def values_and_given(*groups: Any) -> tuple[dict[str, Any], list[str]]:
    """Every flag's value by its parameter's name, and the flags that the user gave."""
    values = {name: value for group in groups for name, value in vars(group).items()}
    return values, given_in(values, *map(type, groups))
