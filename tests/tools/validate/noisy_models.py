"""Made-up models whose answers vary from run to run as those on a GPU do, and fleets of them."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from warmline.tools.serving.cases import Case
from warmline.tools.validate.answers.asking import Answer
from warmline.tools.validate.answers.judge import Reference

# What the command does by default with a model that takes batches of 8.
INPUTS = 8
REFERENCE_BATCHES = (1,) * 8 + (2, 4, 8)
REPLICA_BATCHES = (1, 1, 8)

# From an input's logits to the output.
OUTPUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "logits": lambda logits: logits.astype(np.float32),
    "half": lambda logits: logits.astype(np.float16),
    "softmax": lambda logits: (np.exp(logits) / np.exp(logits).sum()).astype(np.float32),
    "score": lambda logits: logits[:1].astype(np.float32),
    "label": lambda logits: logits.argmax(keepdims=True),
    "top5": lambda logits: np.argsort(-logits)[:5],
    "mask": lambda logits: logits > 0,
}
NOISES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda random, count: random.normal(0, 1e-3, count),
    "heavy": lambda random, count: random.standard_t(3, count) * 1e-3,
}


def verdicts(output: str, noise: str, fleets: int, replicas: int, *, error: float = 0, seed: int = 0) -> Counter[str]:
    """Counts replicas. Each batch size adds a rounding of its own, and a replica's logits are off by `error`."""
    random, counts = np.random.default_rng(seed), Counter[str]()
    for _ in range(fleets):
        logits = random.normal(0, 2, (INPUTS, 200))
        rounding = {size: random.normal(0, 1e-3, logits.shape) for size in (1, 2, 4, 8)}

        def run(case: int, size: int, off: float = 0, logits=logits, rounding=rounding) -> dict[str, np.ndarray]:
            wrong = random.normal(0, off, 200) if off else 0
            return {"OUT": OUTPUTS[output](logits[case] + rounding[size][case] + NOISES[noise](random, 200) + wrong)}

        reference = Reference([Case({}, [run(case, size) for size in REFERENCE_BATCHES]) for case in range(INPUTS)])
        for _ in range(replicas):
            # In service, the batcher joins a request with others, in a batch of any size.
            answers = [
                Answer(case, run(case, size if size > 1 else random.choice([1, 2, 4, 8]), error), size)
                for size in REPLICA_BATCHES
                for case in range(INPUTS)
            ]
            judgement = reference.judge(answers)
            counts["fault" if judgement.is_wrong else "conditional" if judgement.is_doubtful else "ok"] += 1
    return counts


if __name__ == "__main__":
    for name in OUTPUTS:
        for kind in NOISES:
            healthy, wrong = verdicts(name, kind, 200, 5), verdicts(name, kind, 50, 2, error=0.1)
            print(f"{name}, {kind} noise: healthy {dict(healthy)}; wrong {dict(wrong)}", flush=True)
