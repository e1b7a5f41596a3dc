"""A token profile, measured on a running OpenAI-compatible server."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat
from statistics import fmean, median

import numpy as np

from warmline.api.duration import format_duration
from warmline.tools.profile.fit import fit_line
from warmline.tools.profile.flags import OUTPUT_TOKENS, PROMPT_TOKENS, LiveFlags
from warmline.tools.profile.format import Layout, Step, SustainedTokens, TokenProfile
from warmline.tools.profile.live.ramp import Ramp, Window, hold_s, sustained_in
from warmline.tools.serving.endpoint import ServingError
from warmline.tools.serving.load import Request
from warmline.tools.serving.openai import LanguageModel
from warmline.wording import significant

# Prompts are timed alone at these shares of their size, which is at least _SHORTEST_PROMPT.
_PROMPT_SHARES, _SHORTEST_PROMPT, _ROUNDS = (0.125, 0.5, 1.0), 256, 5
# A first guess at the throughput comes from this many short requests at once, for an engine that runs _USUAL_RUNNING.
_GROUP, _USUAL_RUNNING = 16, 128
# Twice what most engines run at once.
_MAX_IN_FLIGHT = 512
# Requests that ran beside counts within this ratio of each other make one point.
_BIN_RATIO, _FEWEST_IN_BIN = 1.4, 3
_LONGER = "raise --max-duration, or lower --output-tokens"


def measure_tokens(model: LanguageModel, flags: LiveFlags, name: str) -> TokenProfile:
    started_s = time.monotonic()
    prompt, output = flags.prompt_tokens or PROMPT_TOKENS, flags.output_tokens or OUTPUT_TOKENS
    flags.say(
        f"Sending {name} up to {len(_PROMPT_SHARES) * _ROUNDS + 1} short requests one at a time, and {_GROUP} at once. "
        f"Load follows, of {prompt:,} prompt and {output:,} output tokens a request. "
        f"It all ends within {format_duration(flags.max_duration_s)}."
    )
    first_tokens = _time_prompts(model, max(prompt, _SHORTEST_PROMPT), started_s + flags.max_duration_s / 6)
    prompt_token_s, overhead_s = _line(first_tokens)
    alone_s, together_s = (_token_s(model.ask(8, 16, count)) for count in (1, _GROUP))
    output_token_s = max(0.0, together_s - alone_s) / (_GROUP - 1) + alone_s / _USUAL_RUNNING

    left_s = started_s + flags.max_duration_s - time.monotonic()
    if hold_s(left_s) < output * alone_s / 2:
        raise ServingError(f"one answer takes {format_duration(output * alone_s)}, too long for the load; {_LONGER}")
    ramp = Ramp(model.sender(repeat((prompt, output))), flags, max_in_flight=_MAX_IN_FLIGHT, usual_backlog=4)
    ramp.send(name, 1 / (prompt * prompt_token_s + output * output_token_s), left_s)

    streams = _Streams(ramp.run.requests)
    decode = [Step(size=1, latency_s=significant(alone_s)), *streams.decode_steps(prompt_token_s, alone_s)]
    if len({each.size for each in decode}) < 2:
        raise ServingError(f"too few requests ran at once to time them; {_LONGER}")
    # A lone request's first token also waits for the network and the tokenizer, which hold up no other request.
    shift_s = _line(decode)[1] - overhead_s
    prefill = [
        Step(size=each.size, latency_s=significant(max(each.latency_s + shift_s, 1e-6))) for each in first_tokens
    ]
    steps = ramp.steps(streams.throughput_in)
    sustained = SustainedTokens(
        requests_per_s=sustained_in(steps[-1]),
        is_limit=ramp.is_limit,
        steps=steps,
        prompt_tokens=significant(streams.prompt_tokens),
        output_tokens=significant(streams.output_tokens),
    )
    notes = ramp.notes()
    if streams.output_tokens < 0.9 * output:
        notes.append(
            f"The server ended its answers after {streams.output_tokens:,.0f} tokens on average, not {output:,}."
        )
    layout = Layout(
        name=model.name, model=model.name, prefill=tuple(prefill), decode=tuple(decode), sustained=sustained
    )
    source = f"the OpenAI-compatible server at {name}, under load"
    return TokenProfile(model=model.name, source=source, notes=tuple(notes), under_load=True, layouts=(layout,))


def _time_prompts(model: LanguageModel, largest: int, enough_s: float) -> list[Step]:
    """The time to the first token on an idle server, by the prompt's size."""
    answers: dict[float, list[Request]] = defaultdict(list)
    for _ in range(_ROUNDS):
        for share in _PROMPT_SHARES:
            answers[share] += model.ask(round(share * largest), 2)
        if time.monotonic() > enough_s:
            break
    steps = [
        Step(
            size=max(1, median(each.prompt_tokens for each in same)),
            latency_s=median(each.first_output_s - each.sent_s for each in same),
        )
        for same in answers.values()
    ]
    if len({each.size for each in steps}) < 2:
        raise ServingError("it counts the same tokens for prompts of every size, so its speed cannot be measured")
    return steps


def _line(steps: Sequence[Step]) -> tuple[float, float]:
    return fit_line(np.array([each.size for each in steps]), np.array([each.latency_s for each in steps]))


def _token_s(requests: Sequence[Request]) -> float:
    """The usual time between two output tokens."""
    times_s = [
        float(np.median(np.diff(each.pieces_s))) * len(each.pieces_s) / each.output_tokens
        for each in requests
        if len(each.pieces_s) > 1
    ]
    if not times_s:
        raise ServingError("it sends each answer in one piece; turn off buffering in any proxy in front of it")
    return max(median(times_s), 1e-6)


class _Streams:
    """All the answers of a load, as the tokens that the engine had worked through by each time."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._started = sorted((each for each in requests if each.pieces_s), key=lambda each: each.pieces_s[0])
        if not (whole := [each for each in self._started if each.output_tokens]):
            raise ServingError(f"no answer ended during the load; {_LONGER}")
        self.prompt_tokens = fmean(each.prompt_tokens for each in whole)
        self.output_tokens = fmean(each.output_tokens for each in whole)
        # A busy server puts several tokens in one piece.
        self._usual_piece = self.output_tokens / fmean(len(each.pieces_s) for each in whole)
        self._firsts_s = np.array([each.pieces_s[0] for each in self._started])
        self._prefilled = np.cumsum([0, *(each.prompt_tokens for each in self._started)])
        pieces = sorted((at_s, self._piece(each)) for each in self._started for at_s in each.pieces_s[1:])
        self._pieces_s = np.array([at_s for at_s, _ in pieces])
        self._decoded = np.cumsum([0, *(tokens for _, tokens in pieces)])

    def decode_steps(self, prompt_token_s: float, alone_s: float) -> list[Step]:
        """A request gets a token a step. Its time, less the prefill of the prompts that came meanwhile, is decoding."""
        bins: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for request in self._started:
            if request.output_tokens and (steps := (len(request.pieces_s) - 1) * self._piece(request)):
                span_s = [request.pieces_s[0], request.pieces_s[-1]]
                [prefilled] = np.diff(self._prefilled[self._firsts_s.searchsorted(span_s, "right")])
                running = max(1.0, self._decoded_in(*span_s) / steps)
                step_s = (span_s[1] - span_s[0] - prompt_token_s * prefilled) / steps
                bins[round(np.log(running) / np.log(_BIN_RATIO))].append((running, step_s))
        means = (np.mean(each, axis=0).tolist() for _, each in sorted(bins.items()) if len(each) >= _FEWEST_IN_BIN)
        return [Step(size=significant(size), latency_s=significant(max(time_s, alone_s))) for size, time_s in means]

    def throughput_in(self, window: Window) -> tuple[float, float]:
        """Requests a second, and how many ran at once. Tokens are counted, because requests can end in waves."""
        from_s, to_s = window.from_s, window.to_s
        tokens = self._decoded_in(from_s, to_s)
        [started] = np.diff(self._firsts_s.searchsorted([from_s, to_s]))
        running_s = sum(max(0, min(each.pieces_s[-1], to_s) - max(each.pieces_s[0], from_s)) for each in self._started)
        requests = (tokens + float(started) * self._usual_piece) / self.output_tokens
        return requests / (to_s - from_s), running_s / (to_s - from_s)

    def _decoded_in(self, from_s: float, to_s: float) -> float:
        return float(np.diff(self._decoded[self._pieces_s.searchsorted([from_s, to_s], "right")])[0])

    def _piece(self, request: Request) -> float:
        return request.output_tokens / len(request.pieces_s) or self._usual_piece
