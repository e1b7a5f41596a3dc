"""What a column of a table of runs holds, by the names that people give it."""

import re
from enum import StrEnum
from functools import lru_cache

from warmline.tools.table import SECONDS_OF_WORD, UNIT_OF_WORD, unit_word, words_of


class Mode(StrEnum):
    # One copy of the model, split over the GPUs.
    SHARDS = "shards"
    # Whole copies, side by side.
    REPLICAS = "replicas"


class Kind(StrEnum):
    RATE = "rate"
    # Of a fixed amount of work, however it is shared out.
    TIME = "time"
    # Of one request, token or step.
    LATENCY = "latency"


LOAD = "batch or concurrency"
# Runs must agree in these, and a table that leaves one out gives a conditional result.
FIELDS = ("model", "precision", "request shape", "metric", "percentile", LOAD, "interconnect", "software")
# Runs must agree in this too, but it may be left out, and the reference's may be other.
HARDWARE = "hardware"

_COUNT = r"(?:(?:n|num|no|nr|number|total) ?)?(?:of )?(?:{})(?: (?:count|size|degree|num|n|used|total))?"
_PER_UNIT = r"(?:per|a) (gpu|device|replica|pod|node|host)"
_STATISTIC = r"p\d{2,3}(?: \d\b)?|\d\d(?:th)? (?:percentile|pct)|median|mean|avg|average|max"
_RATE = (
    r"throughput|goodput|tput|[rqtfi]ps|t?flops|bandwidth|hz|per (?:s|sec|second|min|minute|h|hr|hour)"
    # Most other rates are shares, as of misses.
    r"|^rate|(?:req|request|token|frame|image|inference|output|achieved|measured|served|mean|avg) rate"
    r"|(?:tok|token|req|request|img|image|sample|infer|inference|frame|item)s? (?:s|sec)"
)
_LATENCY = r"latency|lat|ttft|tpot|itl|tbt|e2el?|response|p\d\d|step|iter|iteration|token|request|per (?:req|batch|it)"
_UNITS = "|".join(word for word, unit in UNIT_OF_WORD.items() if unit != "d")
_TIME = rf"time|duration|elapsed|runtime|walltime|wall|makespan|latency|lat|ttft|tpot|itl|tbt|p\d\d|{_UNITS}"


def _any(words: str) -> str:
    return rf"(?:.* )?(?:{words})(?: .*)?"


# The first that matches the whole name, in lower case with a space between words.
_ROLES = {
    "gpus per node": r"(?:gpus?|devices) per (?:node|host)",
    "gpus": _COUNT.format("gpus?|devices?|accelerators?|cards|ranks|world"),
    "replicas": _COUNT.format("replicas?|pods|copies|dp|data parallel(?:ism)?"),
    "shards": _COUNT.format("shards?|gpus per (?:replica|pod)"),
    "tensor": _COUNT.format("tp|(?:tensor|model) (?:model )?parallel(?:ism)?"),
    "pipeline": _COUNT.format("pp|pipeline (?:model )?parallel(?:ism)?"),
    "nodes": _COUNT.format("nodes|hosts|machines") + "|node count",
    "mode": r"(?:(?:scaling|scale|parallel|parallelism) )?(?:mode|kind|strategy|layout)|scaling(?: type)?|parallelism",
    "repeat": r"(?:run|trial|rep|repeat) ?\d+(?: \w+)?",
    "unused": _any(
        r"std|stdev|stddev|sd|variance|cv|ci|errors?|err|fail\w*|success|hit|speedup|speed up|efficiency|ideal"
        r"|expected|timestamp|date|start(?:ed)?|finished|warmup|timeout|slo|cost|price|power|util\w*|learning"
        r"|gpu (?:hours|h|seconds)|drop\w*|reject\w*"
    )
    + r"|end time|run|trial|rep|repeat|iteration|id|notes?|comments?",
    "value": r"value|result|score|measured|measurement",
    "unit": r"units?",
    "metric": r"metric(?: name)?|measure",
    "percentile": r"percentile|pctl?|quantile|stat|statistic",
    LOAD: r"(?!.*\b(?:time|latency|ms per)\b)"
    + _any(r"batch|batchsize|[gm]?bs|concurrency|concurrent|clients|users|max num seqs|offered|(?:target|arrival) \w+")
    + r"|request rate|load",
    "measure": _any(f"{_RATE}|{_TIME}"),
    HARDWARE: r"hardware|sku|(?:gpu|device|accelerator|instance|machine) (?:type|model|name|sku)",
    "model": r"(?:model|checkpoint)(?: (?:name|id|path|version|revision|size))?|workload",
    "precision": _any(r"precision|dtype|data ?type|quant|quantization|quantisation"),
    "request shape": _any(
        r"shape|isl|osl|seq|seqlen|sequence|resolution|dataset"
        r"|(?:input|output|prompt|context|image|token|request|new|gen) (?:tokens|len|length|size)"
        r"|max tokens|tokens (?:in|out)"
    ),
    "interconnect": _any(r"interconnect|fabric|link|nvlink|network|topology"),
    "software": _any(
        r"software|version|driver|cuda|rocm|nccl|framework|engine|backend|image|container|stack|commit|vllm|triton"
        r"|tensorrt|trt|pytorch|torch"
    ),
}
_MODES = {
    Mode.SHARDS: _any(r"shard\w*|[tpe]p\d*|tensor|pipeline|expert|model parallel"),
    Mode.REPLICAS: _any(r"replica\w*|d?dp\d*|data|copies"),
}
_SAME = {"float16": "fp16", "half": "fp16", "bfloat16": "bf16", "float32": "fp32", "median": "50"}
_SAME |= {"avg": "mean", "average": "mean"}


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    # Else the capitals of `GPUs` and `nGPUs` would start words.
    return " ".join(words_of(re.sub(r"(?i)gpu", " gpu", name[:200])))


def role_of(name: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, _plain(name))), None)


def modes_of(cell: str) -> list[Mode]:
    return [mode for mode, pattern in _MODES.items() if re.fullmatch(pattern, _plain(cell))]


def kind_of(name: str) -> Kind | None:
    plain = _plain(name)
    if re.fullmatch(_any(_RATE), plain) and not re.fullmatch(_any("time|latency"), plain):
        return Kind.RATE
    if re.fullmatch(_any(_TIME), plain):
        return Kind.LATENCY if re.fullmatch(_any(_LATENCY), plain) else Kind.TIME
    return None


def per_unit_of(name: str) -> str | None:
    """`gpu` for tokens/s/GPU, which is not the whole fleet's rate."""
    found = re.search(rf"\b{_PER_UNIT}\b", _plain(name))
    return found and {"device": "gpu", "pod": "replica", "host": "node"}.get(found[1], found[1])


def is_per_client(name: str) -> bool:
    """tokens/s/user is the speed of one request, and no sum over the fleet."""
    return bool(re.fullmatch(_any("per (?:user|client|stream|request|req|camera)"), _plain(name)))


def is_per_replica(name: str) -> bool:
    return bool(per_unit_of(name) or re.fullmatch(_any("micro|local|max batch|max num seqs|mbs"), _plain(name)))


def is_total(name: str) -> bool:
    """A plain batch size may be each replica's, or all of theirs."""
    return bool(re.fullmatch(_any("global|total|gbs"), _plain(name))) or not re.search("batch|bs", _plain(name))


def split_metric(name: str, kind: Kind) -> tuple[str, str, float | None]:
    """`p99 latency (ms)` is the metric latency, at the percentile 99, in units of 0.001 s."""
    plain = _plain(name)
    statistic = re.search(rf"\b(?:{_STATISTIC})\b", plain)
    words = (plain.replace(statistic[0], "", 1) if statistic else plain).split()
    unit_s = None
    if kind is not Kind.RATE and (unit := unit_word(words, "h")):
        words, unit_s = [word for word in words if word != unit], SECONDS_OF_WORD[unit]
    words = ["s" if word in ("sec", "second") else word for word in words]
    percentile = re.sub(r"(?<=\d) (?=\d)", ".", statistic[0]) if statistic else ""
    return " ".join(dict.fromkeys(words)) or kind, percentile, unit_s


def canonical(field: str, cell: str) -> str:
    """So that FP16 is float16, and p99 is 0.99. A version stays as written: 12.10 is not 12.1."""
    text = " ".join(cell.casefold().split())
    if field == "percentile" and (found := re.fullmatch(r"p?(\d*[.,]?\d+) ?(?:th|%)? ?(?:percentile|pct)?", text)):
        number = float(found[1].replace(",", "."))
        return f"{number * 100 if number < 1 else number / 10 if number > 100 else number:g}"
    if field in (LOAD, "request shape"):
        return re.sub(r"(?<=\d)[.,]0{1,2}$|(?<=\d)[, ](?=\d{3}$)", "", text)
    return _SAME.get(text, text)


def setting_key(field: str, name: str) -> str:
    """Tells which of a field's columns this is, alike in two tables that call it otherwise."""
    plain = _plain(name)
    parts = {
        LOAD: {"concurrency": r"concurren|clients|users", "batch": r"^(?:batch ?(?:size)?|bs)$"},
        "request shape": {"input": r"input (?:tok|len)|prompt|isl", "output": r"output|osl|\b(?:new|gen) "},
        "model": {"": r"^model(?: name| id)?$"},
        "precision": {"": r"^(?:precision|dtype|data ?type)$"},
        "interconnect": {"": r"^(?:interconnect|fabric|link)$"},
        "percentile": {"": ""},
        HARDWARE: {"": r"^(?:hardware|gpu|device|accelerator)"},
    }.get(field, {})
    return next((key for key, pattern in parts.items() if re.search(pattern, plain)), plain.removesuffix(" version"))
