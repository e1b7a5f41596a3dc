"""The models that are planned for, and their servers."""

import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from e2e.testbed.llm.server import LanguageModel, local_vllm
from e2e.testbed.local_triton import LocalTriton, add_model, add_sleeping_model
from e2e.testbed.model import Model
from e2e.testbed.pods import IMAGE_CONTEXT
from warmline.sim.llm.model import Objectives

MODEL = "detector"
_TENSORS = """
    backend: "python"
    input { name: "INPUT" data_type: TYPE_FP32 dims: 1 }
    output { name: "OUTPUT" data_type: TYPE_FP32 dims: 1 }
"""
_WORDS = ("red", "green", "blue", "black", "white", "small", "large", "old", "new", "good")


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    slo: Objectives
    requests_per_s: float
    # So many servers run, each at one replica's exact share of the load. Routed at random, replicas are independent.
    running: int
    # Of the profile, of each trial, and of `plan --verify`.
    profile_s: float = 120
    trial_s: float = 60
    verify_s: float = 40
    # Which trials it has: the plan's count and two fewer; the batching advice and the queue policies.
    tries_counts: bool = True
    tries_settings: bool = False


@dataclass(frozen=True, kw_only=True)
class TritonCase(Case):
    # A stand-in with its own settings; or the code and parameters of a model that takes any.
    stand_in: Model | None = None
    code: Path = IMAGE_CONTEXT / "sleeping_model.py"
    parameters: dict[str, object] = field(default_factory=dict)
    settings: str = "max_batch_size: 64 dynamic_batching {}"
    # Each request's INPUT is one of these.
    lengths: Sequence[float] = (1.0,)

    path = f"/v2/models/{MODEL}/infer"

    def body(self, draws: random.Random) -> dict[str, Any]:
        data = [draws.choice(self.lengths)]
        return {"inputs": [{"name": "INPUT", "shape": [1, 1], "datatype": "FP32", "data": data}]}

    def request_flags(self, directory: Path) -> list[str]:
        """What to send, for `warmline profile` and `plan --verify`."""
        (directory / "inputs.json").write_text(json.dumps({"data": [{"INPUT": [each]} for each in self.lengths]}))
        return [f"--model={MODEL}", f"--inputs={directory / 'inputs.json'}"]

    def plan_flags(self) -> list[str]:
        return [f"--slo={self.slo.latency_s}s"]

    @contextmanager
    def servers(self, settings: str | None = None, count: int | None = None) -> Iterator[list[str]]:
        """`settings` are lines of config.pbtxt. Gives the servers' addresses."""
        config = f"{_TENSORS}\n{settings or self.settings}\n"
        for name, value in self.parameters.items():
            config += f'parameters {{ key: "{name}" value {{ string_value: "{value}" }} }}\n'
        with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
            flags = self.stand_in.triton_flags if self.stand_in else ()
            servers = [LocalTriton(Path(directory) / str(number), flags) for number in range(count or self.running)]
            for server in servers:
                if self.stand_in:
                    add_sleeping_model(server.repository, self.stand_in)
                else:
                    add_model(server.repository, MODEL, config, self.code.read_text())
            try:
                for server in servers:
                    server.start()
                yield [server.url for server in servers]
            finally:
                list(pool.map(LocalTriton.stop, servers))


@dataclass(frozen=True, kw_only=True)
class VllmCase(Case):
    model: LanguageModel
    prompt_tokens: int
    output_tokens: int

    path = "/v1/completions"

    def body(self, draws: random.Random) -> dict[str, Any]:
        # No prompt repeats, even from one trial to the next, so the prefix cache does no work.
        prompt = " ".join(random.choices(_WORDS, k=self.prompt_tokens))
        return {"prompt": prompt, "max_tokens": self.output_tokens, "ignore_eos": True, "stream": True}

    def request_flags(self, directory: Path) -> list[str]:
        return [f"--prompt-tokens={self.prompt_tokens}", f"--output-tokens={self.output_tokens}"]

    def plan_flags(self) -> list[str]:
        return [
            f"--ttft={self.slo.first_token_s}s",
            f"--tpot={self.slo.per_output_token_s}s",
            f"--kv-cache-tokens={self.model.kv_cache_tokens}",
            f"--max-num-batched-tokens={self.model.step_tokens}",
            *self.request_flags(Path()),
        ]

    @contextmanager
    def servers(self) -> Iterator[list[str]]:
        with tempfile.TemporaryDirectory() as directory, ExitStack() as running:
            logs = [Path(directory) / f"{number}.log" for number in range(self.running)]
            servers = [running.enter_context(local_vllm(self.model, log)) for log in logs]
            for server in servers:
                server.wait_until_ready()
            yield [server.url for server in servers]


def _lengths() -> list[float]:
    draws = random.Random(0)
    return [round(draws.lognormvariate(-0.02, 0.2), 3) for _ in range(1000)]


CASES: tuple[TritonCase | VllmCase, ...] = (
    TritonCase(
        name="triton",
        stand_in=Model(MODEL, 0, 0.06, 16, knee_items=4, past_knee_s=0.008, gap_s=0.02, padded=True, summaries=False),
        lengths=_lengths(),
        slo=Objectives(latency_s=0.3),
        requests_per_s=455,
        running=6,
        trial_s=45,
    ),
    # The manual's example at two fifths of its speed.
    TritonCase(
        name="batching",
        parameters={"alpha_s": 2.5 * 0.003125, "beta_s": 2.5 * 0.05},
        settings="max_batch_size: 32 dynamic_batching {}",
        slo=Objectives(latency_s=0.5),
        requests_per_s=400,
        running=2,
        profile_s=30,
        trial_s=45,
        tries_counts=False,
        tries_settings=True,
    ),
    VllmCase(
        name="vllm",
        model=LanguageModel(step_s=0.015, prefill_token_s=0.00012, decode_token_s=0.0005),
        prompt_tokens=200,
        output_tokens=32,
        slo=Objectives(first_token_s=0.5, per_output_token_s=0.05),
        requests_per_s=132,
        running=3,
        profile_s=90,
        trial_s=80,
        verify_s=60,
    ),
)


def on_gpu() -> TritonCase:
    torch = find_spec("torch")
    if torch is None or torch.origin is None:
        raise SystemExit("--gpu needs PyTorch, built for CUDA, in this environment")
    return TritonCase(
        name="gpu",
        code=Path(__file__).with_name("encoder.py"),
        parameters={"torch_directory": Path(torch.origin).parents[1]},
        slo=Objectives(latency_s=0.05),
        requests_per_s=6000,
        running=1,
        trial_s=30,
        tries_settings=True,
    )
