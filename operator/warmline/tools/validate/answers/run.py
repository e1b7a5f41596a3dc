"""`warmline validate answers`: gets the right answers from a server or a file, and then asks each replica."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np

from warmline.errors import InputError
from warmline.tools.files import MAX_BYTES
from warmline.tools.report.answer import Answer
from warmline.tools.serving import inputs
from warmline.tools.serving.cases import Case, CaseFile, recording_of
from warmline.tools.serving.client import Tensors, Triton
from warmline.tools.serving.endpoint import ServingError
from warmline.tools.serving.model import ServedModel, find_model
from warmline.tools.serving.server import Server
from warmline.tools.serving.statistics import leads_to_several
from warmline.tools.validate.answers.answer import Known, Outcome, answer_of
from warmline.tools.validate.answers.asking import Asked, ask, reference_sizes, replica_sizes
from warmline.tools.validate.answers.judge import Reference, outputs_with_nan

_MADE_UP_INPUTS = 8
_MAX_INPUTS = 1000
_REFERENCE_FACTOR = 4
# Of one server's answers. Several servers are asked at once.
_MAX_ANSWER_BYTES = 512 * 2**20
_AT_ONCE = 4


class _OutOfTimeError(ServingError):
    pass


@dataclass(frozen=True)
class Run:
    model: str | None
    repeats: int
    version: str | None
    inputs_file: Path | None
    shapes: inputs.Shapes
    deadline_s: float
    progress: Callable[[str], None]
    stopped: threading.Event = field(default_factory=threading.Event)

    def read_expected(self, path: Path, servers: Sequence[Server]) -> Known:
        """The file is read as the first server whose model fits it describes the tensors."""
        file = CaseFile(path)
        problems: list[Exception] = []
        for server in servers[:_AT_ONCE]:
            try:
                with server.connect() as triton:
                    model = find_model(triton, self.model or file.contents.model, self.version)
                cases = self._read(path, file, model)
            except ServingError as error:
                problems.append(InputError(f"{server.name}: {error}"))
                continue
            # That server may be the very one with the wrong model.
            except InputError as error:
                problems.insert(0, error)
                continue
            _check_expected(path, cases)
            largest = inputs.largest_batch(model, [case.inputs for case in cases])
            sizes = [size for size in sorted(file.contents.batch_sizes) if size <= largest]
            return Known(str(path), model, cases, sizes, file.contents.model_version)
        raise problems[0]

    def ask_reference(self, server: Server) -> Known:
        self.progress(f"Asking the reference, {server.name}")
        try:
            with server.connect() as triton:
                model = find_model(triton, self.model, self.version)
                items = self._items(model)
                sizes = reference_sizes(model, items)
                asked = ask(triton, model, items, self.repeats * _REFERENCE_FACTOR, sizes, self._watch)
                doubt = _doubt(server, triton, model)
        except ServingError as error:
            raise InputError(f"the reference, {server.name}: {error}") from error
        if alone := [message for size, message in asked.failures if size == 1]:
            fix = "" if self.inputs_file else "; if it cannot take made-up inputs, give real ones in --inputs"
            raise InputError(f"the reference, {server.name}: the model failed a request: {alone[0]}{fix}")
        cases = [
            Case(item, [each.outputs for each in asked.answers if each.case == at]) for at, item in enumerate(items)
        ]
        if not any(run for case in cases for run in case.runs):
            raise InputError(f"the reference, {server.name}: the model gave no outputs")
        nan_in = next((name for each in asked.answers for name in outputs_with_nan(each.outputs)), None)
        sizes = [size for size in sizes if size not in dict(asked.failures)]
        return Known(
            server.name, model, cases, sizes, model.version, is_made_up=not self.inputs_file, nan_in=nan_in, doubt=doubt
        )

    def check(self, servers: Sequence[Server], known: Known, tolerance: float) -> Answer:
        reference = Reference(known.cases, tolerance)
        if tolerance and not any(each.is_float for each in reference.baselines.values()):
            raise InputError("--tolerance has no effect, since the model has no output of floats")
        outcomes = [] if known.nan_in else self._ask_all(servers, known, reference)
        # With no server reached, it is the address or the rights that are wrong, and not the fleet.
        if not any(each.judgement for each in outcomes) and (failed := [each for each in outcomes if each.error]):
            raise InputError(f"{failed[0].name}: {failed[0].error}")
        return answer_of(known, reference, outcomes)

    def _ask_all(self, servers: Sequence[Server], known: Known, reference: Reference) -> list[Outcome]:
        outcomes: list[Outcome] = []
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            try:
                for outcome in pool.map(lambda server: self._ask(server, known, reference), servers):
                    outcomes.append(outcome)
                    self.progress(f"Asked {len(outcomes)} of {len(servers)} replicas")
            finally:
                # So that Ctrl-C waits for one request only.
                self.stopped.set()
        return outcomes

    def _ask(self, server: Server, known: Known, reference: Reference) -> Outcome:
        if not server.is_ready:
            return Outcome(server.name, server.node, skipped="It is not Ready, and so gets no requests.")
        items = [case.inputs for case in known.cases]
        try:
            self._watch(Asked())
            with server.connect() as triton:
                model = find_model(triton, known.model.name, self.version)
                sizes = replica_sizes([size for size in known.batch_sizes if size <= model.max_batch_size], items)
                asked = ask(triton, model, items, self.repeats, sizes, self._watch)
                doubt = _doubt(server, triton, model)
        except _OutOfTimeError:
            return Outcome(server.name, server.node, skipped="Time ran out; raise --max-duration.")
        except ServingError as error:
            return Outcome(server.name, server.node, error=str(error))
        return Outcome(
            server.name,
            server.node,
            model.version,
            reference.judge(asked.answers),
            median(asked.latencies_s) if asked.latencies_s else None,
            asked.requests,
            [message for _, message in asked.failures],
            doubt=doubt,
        )

    def _items(self, model: ServedModel) -> list[Tensors]:
        if self.inputs_file:
            return [case.inputs for case in self._read(self.inputs_file, CaseFile(self.inputs_file), model)]
        shapes, random = inputs.item_shapes(model, self.shapes), np.random.default_rng(0)
        return [inputs.make_up_item(model, shapes, random) for _ in range(_MADE_UP_INPUTS)]

    def _read(self, path: Path, file: CaseFile, model: ServedModel) -> list[Case]:
        if len(cases := file.cases(model, self.shapes)) > _MAX_INPUTS:
            raise InputError(f"{path}: it has {len(cases):,} items, and every replica gets each; keep {_MAX_INPUTS:,}")
        return cases

    def _watch(self, asked: Asked) -> None:
        if self.stopped.is_set() or time.monotonic() > self.deadline_s:
            raise _OutOfTimeError("time ran out; raise --max-duration, or give fewer --inputs")
        if asked.size_bytes > _MAX_ANSWER_BYTES:
            raise InputError(
                f"the answers take over {_MAX_ANSWER_BYTES // 2**20} MiB; give fewer --inputs or --repeats"
            )


def _check_expected(path: Path, cases: Sequence[Case]) -> None:
    runs = [run for case in cases for run in case.runs]
    if not all(case.runs for case in cases):
        raise InputError(f'{path}: it lacks the expected outputs; add "validation_data", or make it with --record')
    # A recording has runs that were alike only once. Asking stops at the limit, after one more request.
    if sum(map(inputs.size_bytes, runs)) > 2 * _MAX_ANSWER_BYTES:
        raise InputError(f"{path}: its runs take over {2 * _MAX_ANSWER_BYTES // 2**20} MiB; record it again")
    if names := [name for run in runs for name in outputs_with_nan(run)]:
        raise InputError(f"{path}: {names[0]} is expected to have NaN, which always counts as wrong")


def recording(known: Known) -> str:
    if len(text := recording_of(known.model, known.cases, known.batch_sizes)) > MAX_BYTES:
        raise InputError(f"--record: the file would be over {MAX_BYTES // 2**20} MiB; give fewer items in --inputs")
    return text


def _doubt(server: Server, triton: Triton, model: ServedModel) -> str | None:
    if server.is_direct and leads_to_several(triton, model):
        return "This address leads to several servers, and not all were asked. Name each, or give deployment/NAME."
    if model.is_cached:
        return "Its response cache is on, so the answers may be stored ones, and not what it computes now."
    return None
