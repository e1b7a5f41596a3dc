"""Runs the commands as a user would, and sets up what they say."""

import json
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.plans.cases import TritonCase, VllmCase
from benchmarks.plans.client import measure
from e2e.testbed.process import run
from warmline.sim.llm.model import EngineModel
from warmline.sim.trace import Sizes
from warmline.tools.plan.steady import Load, Service, Slo, simulate
from warmline.tools.plan.tokens import TokenService
from warmline.tools.profile.engine import EngineProfile
from warmline.tools.profile.format import BatchProfile
from warmline.tools.profile.read import read_profile
from warmline.tools.profile.replica import engine_within, server_of

Json = dict[str, Any]

TARGET = 0.99
FEWEST_REPLICAS = 6
# How far off a prediction may be: for two fewer than the plan, a queue timeout, and a queue limit. With a limit,
# each batch's end that Triton misses by chance costs 500 ms, so runs differ by several points.
_MOST_ERROR, _MOST_TIMEOUT_ERROR, _MOST_LIMIT_ERROR = 0.05, 0.025, 0.05
_POOR_MAX_BATCH = 4


class Trial(NamedTuple):
    title: str
    replicas: int
    replica_rps: float
    requests: int
    predicted: float
    measured: float
    # What the benchmark asks of it. None asks nothing.
    must_hold: bool | None = None
    most_error: float | None = None

    @property
    def faults(self) -> list[str]:
        faults = {
            f"fewer than {FEWEST_REPLICAS} replicas": self.must_hold and self.replicas < FEWEST_REPLICAS,
            "does not hold": self.must_hold is True and self.measured < TARGET,
            "holds": self.must_hold is False and self.measured >= TARGET,
            "too far off": self.most_error is not None and abs(self.predicted - self.measured) > self.most_error,
        }
        return [fault for fault, is_so in faults.items() if is_so]


class Bench:
    def __init__(self, case: TritonCase | VllmCase, directory: Path) -> None:
        self.case, self._path = case, directory / "profile.json"
        self._request_flags = case.request_flags(directory)
        self.profile: Json = {}

    def trials(self) -> Iterator[Trial]:
        with self.case.servers() as urls:
            flags = (f"--max-duration={self.case.profile_s}s", f"--save-profile={self._path}")
            self.profile = _warmline("profile", urls[0], *self._request_flags, *flags)
            if self.case.tries_counts:
                yield from self._counts(urls)
        if self.case.tries_settings:
            yield from self._settings()

    def plan(self, *flags: str) -> Json:
        rate = f"--rate={self.case.requests_per_s}"
        return _warmline("plan", f"--profile={self._path}", rate, *self.case.plan_flags(), *flags)

    def _counts(self, urls: Sequence[str]) -> Iterator[Trial]:
        plan = self.plan(f"--verify={urls[0]}", f"--verify-duration={self.case.verify_s}s", *self._request_flags)
        replicas, verified = plan["replicas"], plan["verified"]
        rate_rps, predicted = self.case.requests_per_s / replicas, verified["predicted_attainment"]
        yield Trial(
            "`plan --verify`", replicas, rate_rps, verified["requests"], predicted, verified["attainment"], True
        )
        yield self._serve("the plan", urls, replicas, rate_rps, predicted)._replace(must_hold=True)
        rate_rps = self.case.requests_per_s / (fewer := max(1, replicas - 2))
        trial = self._serve("two fewer", urls, fewer, rate_rps, self._predict(rate_rps))
        yield trial._replace(must_hold=False, most_error=_MOST_ERROR)

    def _settings(self) -> Iterator[Trial]:
        case = self.case
        assert isinstance(case, TritonCase)
        advice = self.plan("--advise-batching", f"--max-batch={_POOR_MAX_BATCH}")["batching"]
        dropping = self.plan("--advise-batching")["dropping"]
        size, overload_rps = dropping["max_batch_size"], dropping["overload_rps"]
        limited = f"max_batch_size: {size} dynamic_batching {{ default_queue_policy {{ max_queue_size: {size} }} }}"

        def tried(title: str, settings: str, replicas: int, rate_rps: float, predicted: float) -> Trial:
            # An overload needs few requests to measure.
            with case.servers(settings, 1 if rate_rps == overload_rps else None) as urls:
                trial = self._serve(title, urls, replicas, rate_rps, predicted)
            most_error = _MOST_LIMIT_ERROR if settings == limited else _MOST_TIMEOUT_ERROR
            return trial._replace(must_hold=True) if replicas > 1 else trial._replace(most_error=most_error)

        replicas, predicted = advice["predicted"]["replicas"], advice["predicted"]["attainment"]
        title = f"the advice in place of batches of {_POOR_MAX_BATCH}"
        loads = [(title, advice["config_pbtxt"], replicas, case.requests_per_s / replicas, predicted)]
        timeout = {"timeout_s": dropping["queue_timeout_s"], "has_queue_policy": True}
        for title, settings, rate_rps, policy in (
            ("the advised queue timeout", dropping["config_pbtxt"], dropping["never"]["capacity_rps"], timeout),
            ("the advised queue timeout, lightly loaded", dropping["config_pbtxt"], overload_rps / 6, timeout),
            ("the advised queue timeout, overloaded", dropping["config_pbtxt"], overload_rps, timeout),
            (f"a queue of {size} at most, overloaded", limited, overload_rps, {"max_queue_size": size}),
        ):
            loads.append((title, settings, 1, rate_rps, self._predict(rate_rps, max_batch=size, **policy)))
        # One GPU serves one replica at a time.
        with ThreadPoolExecutor(1 if case.running == 1 else len(loads)) as pool:
            yield from pool.map(lambda load: tried(*load), loads)

    def _serve(self, title: str, urls: Sequence[str], replicas: int, rate_rps: float, predicted: float) -> Trial:
        case = self.case
        measured = measure([url + case.path for url in urls], case.body, rate_rps * len(urls), case.trial_s)
        return Trial(title, replicas, rate_rps, len(measured.times), predicted, measured.attainment(case.slo))

    def _predict(self, replica_rps: float, **settings: float) -> float:
        """By the plan's own simulation, for what the plan does not print."""
        case, profile = self.case, read_profile(self._path)
        if isinstance(profile, BatchProfile):
            # A queue policy's row checks the simulation, so it leaves out what a plan allows for errors.
            profile = profile.model_copy(update={"sustained": None}) if settings else profile
            service = Service(server_of(profile, **settings), Slo(case.slo.latency_s))
            return simulate(service, Load(replica_rps), 1).attainment
        assert isinstance(case, VllmCase)
        [layout] = profile.layouts
        engine = EngineModel(EngineProfile.of(layout).fitted(), case.model.kv_cache_tokens, case.model.step_tokens)
        engine, _ = engine_within(engine, layout.sustained, under_load=profile.under_load)
        sizes = Sizes(np.array([case.prompt_tokens]), np.array([case.output_tokens]))
        return min(TokenService(engine, sizes, case.slo).at_rate(replica_rps).attainments)


def _warmline(*words: str) -> Json:
    """A plan that does not hold exits 1, and is reported by its row."""
    ran = run([Path(sys.executable).with_name("warmline"), *words, "--json"], timeout_s=600, check=False)
    if not ran.stdout:
        raise SystemExit(f"warmline {words[0]} exits {ran.returncode}: {ran.stderr}")
    return json.loads(ran.stdout)
