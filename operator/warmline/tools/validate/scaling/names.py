"""What a column of a table of runs holds, by its name. Patterns match it in lower case, with a space between words."""

import re
from functools import lru_cache
from typing import Literal

from warmline.tools.table import SECONDS_OF_WORD, UNIT_OF_WORD, unit_word, words_of

# One copy of the model split over the GPUs, or whole copies side by side.
Mode = Literal["shards", "replicas"]
# A time is that of a whole job, however it is shared out. A latency is that of one request, token or step.
Kind = Literal["rate", "time", "latency"]

LOAD = "batch or concurrency"
# Runs must agree in these, and a table that leaves one out gives a conditional result.
FIELDS = ("model", "precision", "request shape", "metric", "percentile", LOAD, "interconnect", "software")
COUNTS = ("gpus", "replicas", "shards", "tensor", "pipeline", "nodes", "gpus per node")

_COUNT = r"^(?:(?:n|num|number of|total) )?(?:{})(?: (?:count|size))?$"
_RATE = r"throughput|goodput|[rqtf]ps|t?flops|per (?:s|sec|second|min|minute|h|hour)|^rate|(?:tokens|images|req) s"
_LATENCY = r"latency|ttft|tpot|itl|e2el?|p\d\d"
_TIME = "|".join([_LATENCY, "time|duration|elapsed|runtime", *(x for x, unit in UNIT_OF_WORD.items() if unit != "d")])
# The first that matches.
_ROLES = {
    "gpus per node": "^gpus per node$",
    "gpus": _COUNT.format("gpus?|devices|ranks|world"),
    "replicas": _COUNT.format("replicas?|pods|dp|data parallel"),
    "shards": _COUNT.format("shards?|gpus per replica"),
    "tensor": _COUNT.format("tp|tensor parallel"),
    "pipeline": _COUNT.format("pp|pipeline parallel"),
    "nodes": _COUNT.format("nodes"),
    "mode": "^(?:mode|parallelism)$",
    "value": r"^(?:value|run ?\d+)$",
    # Their names have the words of a time or a rate, and they are neither.
    "unused": r"std|stdev|stddev|errors?|fail\w*|timestamp|start|end time|warmup|timeout|slo|cost|price|gpu hours",
    "metric": "^(?:metric|metric name|measure|unit)$",
    "percentile": "^(?:percentile|quantile)$",
    LOAD: r"^(?!.*\b(?:time|latency|ms per)\b).*\b(?:batch|[gm]?bs|concurrency|clients|users|max num seqs)"
    r"|(?:target|offered) \w+|^request rate$",
    "measure": f"{_RATE}|{_TIME}",
    # Runs must agree in this too, but it may be left out, and the reference's may be other.
    "hardware": "^(?:hardware|(?:gpu|instance) (?:type|model|name))$",
    "model": "^(?:model|checkpoint)(?: (?:name|id|path|version|size))?$",
    "precision": "precision|dtype|quantization",
    "request shape": "shape|isl|osl|seq|resolution|dataset|(?:input|output|prompt|max) (?:tokens|len|length)"
    "|tokens (?:in|out)|image size",
    "interconnect": "interconnect|fabric|network",
    "software": "software|version|driver|cuda|nccl|framework|engine|backend|^image$|vllm|triton",
}
_MODES: dict[Mode, str] = {"shards": r"shard\w*|tp|pp|tensor|pipeline", "replicas": r"replica\w*|dp|data"}
_SAME = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "median": "50", "avg": "mean", "average": "mean"}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    # Else the capitals of `GPUs` and `nGPUs` would start words.
    return " ".join(words_of(re.sub(r"(?i)gpu", " gpu", name[:200])))


def has(name: str, words: str) -> bool:
    return re.search(rf"\b(?:{words})\b", plain(name)) is not None


def role_of(name: str) -> str:
    return next((role for role, words in _ROLES.items() if has(name, words)), "unused")


def modes_of(cell: str) -> list[Mode]:
    return [mode for mode, words in _MODES.items() if has(cell, words)]


def kind_of(name: str) -> Kind | None:
    if has(name, _RATE) and not has(name, "time|latency"):
        return "rate"
    if has(name, _TIME):
        return "latency" if has(name, f"{_LATENCY}|response|step|iter|iteration|token|request|per batch") else "time"
    return None


def split_metric(name: str, kind: Kind) -> tuple[str, str, float | None]:
    """`p99 latency (ms)` is the metric latency, at the percentile p99, in units of 0.001 s."""
    found = re.search(r"\b(?:p\d{2,3}(?: \d\b)?|median|mean|avg|average|max)\b", plain(name))
    statistic = found[0] if found else ""
    words = plain(name).replace(statistic, "", 1).split()
    unit = unit_word(words, "h") if kind != "rate" else None
    metric = " ".join(dict.fromkeys("s" if word in ("sec", "second") else word for word in words if word != unit))
    return metric or kind, statistic.replace(" ", "."), SECONDS_OF_WORD[unit] if unit else None


def canonical(field: str, cell: str) -> str:
    """So that FP16 is float16, and p99 is 0.99. A version stays as written: 12.10 is not 12.1."""
    text = " ".join(cell.casefold().split())
    if field == "percentile" and (found := re.fullmatch(r"p?(\d*[.,]?\d+)%?", text)):
        number = float(found[1].replace(",", "."))
        return f"{number * 100 if number < 1 else number:g}"
    return re.sub(r"[.,]0$", "", text) if field in (LOAD, "request shape") else _SAME.get(text, text)
