"""The load generator, and what it sends to an OpenAI-compatible server."""

import asyncio
import math
import time
from contextlib import asynccontextmanager
from itertools import count

import numpy as np
import pytest

from tests.tools.serving.engine import stand_in_engine
from warmline.tools.serving import load
from warmline.tools.serving.endpoint import Access, ServingError, parse_endpoint
from warmline.tools.serving.load import LoadRun, random_arrivals_s
from warmline.tools.serving.openai import find_language_model


def sender_of(send):
    @asynccontextmanager
    async def connect():
        yield send

    return connect


async def never(*_):
    await asyncio.Event().wait()


def test_arrivals_are_random_at_exactly_the_rate():
    gaps_s = np.diff(arrivals_s := random_arrivals_s(100, 50, np.random.default_rng(0)))
    assert len(arrivals_s) == 5000
    assert (gaps_s.mean(), gaps_s.std()) == pytest.approx((0.01, 0.01), rel=0.05)


def test_requests_do_not_wait_for_answers_but_the_backlog_is_bounded_and_the_run_ends():
    run = LoadRun(sender_of(never), max_in_flight=5)
    run.send([0.001 * number for number in range(8)], drain_s=0.01)
    assert [each.sent_s < math.inf for each in run.requests] == [True] * 5 + [False] * 3
    assert {each.latency_s for each in run.requests} == {math.inf}


def test_a_client_that_sends_late_says_so_and_its_delay_counts():
    async def block(*_):
        time.sleep(0.02)

    run = LoadRun(sender_of(block))
    run.send([0.0] * 10, drain_s=30)
    assert not run.client_kept_up(0, 1)
    assert run.requests[-1].latency_s >= 0.2


def test_an_endless_load_stops_when_every_request_fails(monkeypatch):
    async def fail(*_):
        raise ServingError("it is gone")

    monkeypatch.setattr(load, "_FAILING_S", 0.02)
    with pytest.raises(ServingError, match="every request fails: it is gone"):
        LoadRun(sender_of(fail)).send(count(0, 0.002), drain_s=1)


def test_an_endless_load_stops_on_ctrl_c():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        LoadRun(sender_of(never)).send(count(0, 0.01), drain_s=3600, watch=interrupt)


@pytest.mark.parametrize(
    ("server", "path", "is_chat", "fixes_length"),
    [
        ({}, "", False, True),
        ({"is_strict": True}, "/v1", False, False),
        ({"paths": ["chat/completions"]}, "/v1/", True, True),
        ({"paths": ["completions", "chat/completions"]}, "/v1/chat/completions", True, True),
    ],
)
def test_each_form_of_server_gets_new_prompts_of_the_size_that_was_asked(server, path, is_chat, fixes_length):
    with stand_in_engine(**server) as (address, answered):
        model = find_language_model(parse_endpoint(address + path), Access(), None)
        requests = model.ask(100, 5, count=2)
    assert (model.name, model.is_chat, model.fixes_length) == ("chat", is_chat, fixes_length)
    assert {(each.prompt_tokens, each.output_tokens, len(each.pieces_s)) for each in requests} == {(100, 5, 5)}
    assert answered[-1] != answered[-2]


@pytest.mark.parametrize(
    ("server", "path", "cause"),
    [
        ({"models": ["a", "b"]}, "", "it serves a, b; name one in --model"),
        ({"key": "sesame"}, "", "access is denied"),
        ({"fails": lambda _: True}, "", "HTTP 503 overloaded"),
        ({}, "/other", "not an OpenAI-compatible server"),
    ],
)
def test_a_server_that_cannot_be_used_gets_one_line(server, path, cause):
    with stand_in_engine(**server) as (address, _), pytest.raises(ServingError, match=cause):
        find_language_model(parse_endpoint(address + path), Access(), None)
