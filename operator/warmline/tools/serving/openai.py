"""Streams made-up prompts to an OpenAI-compatible server, such as vLLM, SGLang or TensorRT-LLM."""

import asyncio
import json
import random
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus
from typing import Any

import aiohttp

from warmline.errors import quote
from warmline.tools.serving.endpoint import (
    DENIED,
    Access,
    Endpoint,
    RefusedError,
    ServingError,
    explain_connection,
    timed_out,
    tls_context,
)
from warmline.tools.serving.load import LoadRun, Request, Send, Sender
from warmline.wording import listed

# Each is one token in the usual vocabularies. They are drawn anew for each prompt, so no prefix cache can help.
_WORDS = (  # noqa: SIM905
    "time year people way day man thing world life hand part child eye place work week case point number group "
    "fact water room money story book job word side kind head house friend hour game line end law car city name team"
).split()
_PROBE_WORDS = 32
_NOT_OPENAI = "what answers there is not an OpenAI-compatible server; give the address under which it serves /v1"


class _NotFoundError(RefusedError):
    pass


@dataclass(frozen=True, slots=True)
class LanguageModel:
    endpoint: Endpoint
    access: Access
    name: str
    is_chat: bool = False
    # Whether the server takes ignore_eos, which makes an answer as long as was asked.
    fixes_length: bool = True
    # What the server adds to a prompt, such as a chat template.
    added_tokens: int = 0
    _random: random.Random = field(default_factory=random.Random)

    def sender(self, sizes: Iterator[tuple[int, int]]) -> Sender:
        """`sizes` has the prompt and output tokens of each request."""

        @asynccontextmanager
        async def connect() -> AsyncIterator[Send]:
            async with _session(self.endpoint, self.access) as session:
                yield partial(self._stream, session, sizes)

        return connect

    def ask(self, prompt_tokens: int, output_tokens: int, count: int = 1) -> list[Request]:
        """Sends so many requests at once, and waits for all of their answers."""
        run = LoadRun(self.sender(iter([(prompt_tokens, output_tokens)] * count)))
        run.send([0.0] * count, self.access.timeout_s)
        for request in run.requests:
            if request.error or request.latency_s == float("inf"):
                raise request.error or timed_out(self.access)
        return run.requests

    async def _stream(
        self,
        session: aiohttp.ClientSession,
        sizes: Iterator[tuple[int, int]],
        request: Request,
        now_s: Callable[[], float],
    ) -> None:
        request.prompt_tokens, output_tokens = next(sizes)
        prompt = " ".join(self._random.choices(_WORDS, k=max(1, request.prompt_tokens - self.added_tokens)))
        body = {
            "model": self.name,
            **({"messages": [{"role": "user", "content": prompt}]} if self.is_chat else {"prompt": prompt}),
            **({"ignore_eos": True} if self.fixes_length else {}),
            "max_tokens": output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        url = f"{self.endpoint}/v1/{'chat/' * self.is_chat}completions"
        with _explained(self.endpoint, self.access):
            async with session.post(url, json=body, allow_redirects=False) as response:
                await _check(response)
                async for line in response.content:
                    if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                        _read_event(json.loads(data), request, now_s())
        if not request.pieces_s:
            raise RefusedError("it streamed no tokens; the server must support stream: true")
        request.output_tokens = request.output_tokens or len(request.pieces_s)


def find_language_model(endpoint: Endpoint, access: Access, name: str | None) -> LanguageModel:
    """Without a name, the server's only model. Up to four short requests find out which form of request it takes."""
    if endpoint.is_grpc:
        raise ServingError("a language model is reached over http:// or https://, and not over gRPC")
    base = endpoint.without_api()
    name = name or asyncio.run(_only_model(base, access))
    refusals: list[RefusedError] = []
    for is_chat in (True,) if "/chat" in endpoint.prefix.removeprefix(base.prefix) else (False, True):
        for fixes_length in (True, False):
            model = LanguageModel(base, access, name, is_chat, fixes_length)
            try:
                [probe] = model.ask(_PROBE_WORDS, 2)
            except RefusedError as error:
                refusals.append(error)
            else:
                return replace(model, added_tokens=probe.prompt_tokens - _PROBE_WORDS)
    refusal = min(refusals, key=lambda each: isinstance(each, _NotFoundError))
    raise ServingError(f"it refused a request to the model {quote(name)} ({refusal}); check the address and --model")


async def _only_model(endpoint: Endpoint, access: Access) -> str:
    with _explained(endpoint, access):
        async with (
            asyncio.timeout(access.timeout_s),
            _session(endpoint, access) as session,
            session.get(f"{endpoint}/v1/models", allow_redirects=False) as response,
        ):
            if response.status == HTTPStatus.NOT_FOUND:
                raise ServingError(f"{_NOT_OPENAI}, or name the model in --model")
            await _check(response)
            names = sorted(str(each["id"]) for each in (await response.json(content_type=None))["data"])
    if len(names) != 1:
        raise ServingError(f"it serves {listed(names) or 'no model'}; name one in --model")
    return names[0]


def _session(endpoint: Endpoint, access: Access) -> aiohttp.ClientSession:
    # Servers close a connection that has been idle for 5 s, and a request sent at that moment would fail.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2, ssl=tls_context(access) if endpoint.is_tls else True)
    timeout = aiohttp.ClientTimeout(sock_connect=access.timeout_s, sock_read=access.timeout_s)
    return aiohttp.ClientSession(connector=connector, timeout=timeout, headers=access.headers)


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise ServingError(DENIED)
    if response.status != HTTPStatus.OK:
        words = " ".join((await response.content.read(300)).decode(errors="replace").split())
        kind = _NotFoundError if response.status == HTTPStatus.NOT_FOUND else RefusedError
        raise kind(f"HTTP {response.status} {words}".strip())


def _read_event(event: dict[str, Any], request: Request, now_s: float) -> None:
    if error := event.get("error"):
        raise RefusedError(" ".join(str(error).split())[:300])
    for choice in event.get("choices") or ():
        delta = choice.get("delta") or {}
        if choice.get("text") or any(delta.get(key) for key in ("content", "reasoning", "reasoning_content")):
            request.pieces_s.append(now_s)
    if usage := event.get("usage"):
        request.prompt_tokens, request.output_tokens = int(usage["prompt_tokens"]), int(usage["completion_tokens"])


@contextmanager
def _explained(endpoint: Endpoint, access: Access) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise explain_connection(error, endpoint, access) or ServingError(_NOT_OPENAI) from None
