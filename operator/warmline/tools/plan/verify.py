"""Sends one real replica its share of a plan's load, and says whether the SLO holds at the client."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from warmline.api.duration import format_duration
from warmline.errors import InputError
from warmline.sim.llm.model import Objectives
from warmline.sim.trace import Sizes
from warmline.tools.plan.steady import Load
from warmline.tools.report.answer import MISSED, Answer, Section
from warmline.tools.serving.endpoint import RefusedError, ServingError
from warmline.tools.serving.flags import MAX_RATE_RPS
from warmline.tools.serving.load import LoadRun, Request, Sender, at_percentile, random_arrivals_s
from warmline.tools.serving.openai import find_language_model
from warmline.tools.serving.server import Target
from warmline.tools.values import require_extra
from warmline.wording import format_count, format_rate, format_share, significant

# This share of the duration is added before it, and is not scored.
_WARM_UP = 0.1
# A run shows a percentile only if its error budget is at least this many requests.
_FEWEST_MISSES = 5
_MAX_REQUESTS = 2_000_000
# In the order of Objectives.
_TITLES = ("Time to first token", "Time per output token", "Latency")


@dataclass(frozen=True, slots=True)
class Verification:
    target: Target
    duration_s: float
    # States the load before it starts.
    say: Callable[[str], None] = lambda _: None


def verify(
    plan: Answer,
    asked: Verification,
    *,
    load: Load,
    replicas: int,
    percentile: float,
    predicted: float,
    objectives: Objectives,
    sizes: Sizes | None = None,
) -> Answer:
    """The plan with the result. A plan with `sizes` is a language model's, and any other is Triton's."""
    target, rate_rps, share = asked.target, load.requests_per_s / replicas, percentile / 100
    warm_up_s, end_s = _WARM_UP * asked.duration_s, (1 + _WARM_UP) * asked.duration_s
    if rate_rps > MAX_RATE_RPS or rate_rps * end_s > _MAX_REQUESTS:
        raise InputError(
            f"--verify: a replica's share is {format_rate(rate_rps)}, and this client sends at most "
            f"{format_rate(MAX_RATE_RPS)} and {_MAX_REQUESTS:,} requests; use a load testing tool"
        )
    arrivals_s = _arrivals_s(load, replicas, end_s)
    if not any(at_s >= warm_up_s for at_s in arrivals_s) or rate_rps * asked.duration_s < 1:
        raise InputError(f"--verify-duration: at {format_rate(rate_rps)} no request is due in that time; raise it")
    with target.named_in_errors(), _sender(target, sizes) as sender:
        asked.say(
            f"Sending {target.name} one replica's share of the load: {format_rate(rate_rps)} for "
            f"{format_duration(end_s)}, which is {format_count(len(arrivals_s), 'request')}. Ctrl-C stops it."
        )
        run = LoadRun(sender, _max_in_flight(rate_rps, objectives, sizes, load.group(replicas)))
        run.send(arrivals_s, max(target.server.access.timeout_s, _longest_s(objectives, sizes)))

    requests = run.due_between(warm_up_s, math.inf)
    results = [
        (name, place, *_score(times_of(requests)[place], objectives[place], percentile))
        for name, place in objectives.named.items()
    ]
    attainment = min(within for _, _, within, _ in results)
    holds, client_kept_up = attainment >= share, run.client_kept_up(warm_up_s, end_s)
    if holds:
        verdict = "The plan holds"
    else:
        verdict = "The plan does not hold" if client_kept_up else "The plan could not be verified"
    headline = (
        f"{verdict}: at {format_rate(rate_rps)}, a real replica answered {format_share(attainment)} of "
        f"{format_count(len(requests), 'request')} within the SLO, and the plan predicted {format_share(predicted)}."
    )
    table = [["", "SLO", f"p{percentile:g}", "In SLO", ""]] + [
        [
            _TITLES[place],
            format_duration(objectives[place]),
            "no answer" if time_s is None else format_duration(time_s),
            format_share(within),
            "met" if within >= share else MISSED,
        ]
        for _, place, within, time_s in results
    ]
    text = _remarks(requests, share, rate_rps, client_kept_up=client_kept_up)
    if not holds and client_kept_up:
        text.append(f"Plan again from a profile of this server: `warmline profile {target.name} --save-profile FILE`")
    figures = {
        "holds": holds,
        "rate_rps": significant(rate_rps, 6),
        "duration_s": asked.duration_s,
        "requests": len(requests),
        "failed": sum(each.latency_s == math.inf for each in requests),
        "attainment": attainment,
        "predicted_attainment": predicted,
        "client_kept_up": client_kept_up,
        "objectives": [
            {"name": name, "target_s": objectives[place], "attainment": within, "latency_s": significant(time_s)}
            for name, place, within, time_s in results
        ],
    }
    section = Section(f"Measured at the client, on {target.name}", text, table=table, word_columns=(0, 4))
    return replace(
        plan,
        headline=f"{headline} {'Simulated: ' * (not holds)}{plan.headline}",
        sections=[section, *plan.sections],
        figures={**plan.figures, "verified": figures},
        holds=plan.holds and holds,
        aside="The first table is measured. The other figures are simulated.",
    )


def times_of(requests: Sequence[Request]) -> list[list[float]]:
    """Each request's three times, in the order of Objectives, from when it was due. A failure misses all of them."""
    rows = [
        (
            each.first_output_s - each.due_s,
            (each.pieces_s[-1] - each.pieces_s[0]) / (each.output_tokens - 1) if each.output_tokens > 1 else 0.0,
            each.latency_s,
        )
        if each.latency_s < math.inf
        else (math.inf,) * 3
        for each in requests
    ]
    return [list(column) for column in zip(*rows, strict=True)]


def _score(times_s: Sequence[float], limit_s: float, percentile: float) -> tuple[float, float | None]:
    """The share within the limit, and the time at the percentile if that request was answered."""
    time_s = at_percentile(times_s, percentile)
    return sum(each <= limit_s for each in times_s) / len(times_s), time_s if time_s < math.inf else None


def _arrivals_s(load: Load, replicas: int, end_s: float) -> list[float]:
    random, rate_rps = np.random.default_rng(0), load.requests_per_s / replicas
    if load.sources_in_step:
        times_s = load.arrivals_s(replicas, math.ceil(2 * rate_rps * end_s + load.group(replicas)), math.inf, random)
        return [at_s for at_s in times_s.tolist() if at_s < end_s]
    return [at_s for at_s in random_arrivals_s(rate_rps / load.burst, end_s, random) for _ in range(load.burst)]


def _longest_s(objectives: Objectives, sizes: Sizes | None) -> float:
    """About the longest that a request can take within the SLO. A time that it does not name is taken generously."""
    first_s, token_s, whole_s = objectives
    if sizes is None or whole_s < math.inf:
        return whole_s
    return min(first_s, 30.0) + min(token_s, 0.2) * float(sizes.outputs.max())


def _max_in_flight(rate_rps: float, objectives: Objectives, sizes: Sizes | None, group: float) -> int:
    """Far more than a replica that holds the SLO ever has."""
    return math.ceil(4 * rate_rps * _longest_s(objectives, sizes) + 16 * group)


@contextmanager
def _sender(target: Target, sizes: Sizes | None) -> Iterator[Sender]:
    """One request is tried first, so that a wrong input is not taken for a plan that fails."""
    if sizes is not None:
        target.refuse_tritons_flags()
        with target.server.reach() as endpoint:
            model = find_language_model(endpoint, target.server.access, target.model)
            rows = map(np.random.default_rng(0).integers, iter(lambda: len(sizes.prompts), None))
            yield model.sender((int(sizes.prompts[row]), int(sizes.outputs[row])) for row in rows)
        return

    require_extra("triton", "--verify on Triton")
    from warmline.tools.serving.feed import Feed
    from warmline.tools.serving.model import find_model
    from warmline.tools.serving.statistics import leads_to_several

    with target.server.connect() as triton:
        served = find_model(triton, target.model, target.version)
        if served.is_cached and target.inputs:
            raise ServingError("its response cache would answer the load; turn the cache off, or leave out --inputs")
        feed = Feed(served, target.inputs, target.shapes)
        try:
            triton.infer(served.name, served.version, feed.single_request())
        except RefusedError as error:
            raise ServingError(f"the model failed a request: {error}; give inputs that it takes in --inputs") from error
        if leads_to_several(triton, served):
            raise ServingError("this address leads to several servers, which would share the load; give one's own")
        yield triton.sender(served.name, served.version, feed.single_request)


def _remarks(requests: Sequence[Request], share: float, rate_rps: float, *, client_kept_up: bool) -> list[str]:
    remarks = []
    if not client_kept_up:
        remarks.append(
            f"This client could not keep up with {format_rate(rate_rps)}, and its own delay is in these times. "
            "Run the command on a faster or less busy machine, close to the server."
        )
    if errors := [each.error for each in requests if each.error]:
        remarks.append(f"{format_count(len(errors), 'request')} failed. The first: {errors[0]}.")
    if unsent := sum(each.sent_s == math.inf for each in requests):
        remarks.append(f"Requests not sent, because the server was far behind: {unsent:,}. They count as misses.")
    if len(requests) * (1 - share) < _FEWEST_MISSES:
        needed = format_duration(math.ceil(_FEWEST_MISSES / (1 - share) / rate_rps))
        remarks.append(
            f"These are few requests for p{100 * share:g}. For a surer result, give --verify-duration {needed}."
        )
    return remarks
