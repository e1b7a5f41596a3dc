"""Serves the simulator's engine over HTTP. No model runs: a prompt's words are its tokens, and the answer is empty."""

import argparse
import asyncio
import json
import time

from aiohttp import web

from warmline.sim.llm.engine import Engine
from warmline.sim.llm.model import EngineModel, Timings

from .names import NAMES

# How late an answer may be. The engine's own times are exact, however seldom it is woken.
_WAKE_S = 0.05


class StandIn:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        timings = Timings.linear(options.step_s, options.prefill_token_s, options.decode_token_s)
        self._engine = Engine(EngineModel(timings, options.kv_cache_tokens, options.step_tokens))
        self._origin_s = time.monotonic()
        self._outcomes: dict[int, bool] = {}

    def _catch_up(self) -> None:
        for event in self._engine.advance(time.monotonic() - self._origin_s):
            if event.kind != "first_token":
                self._outcomes[event.request] = event.kind == "finished"

    async def complete(self, request: web.Request) -> web.Response:
        try:
            body = await request.json()
            prompt_tokens, output_tokens = len(body["prompt"].split()), int(body["max_tokens"])
            self._catch_up()
            number = self._engine.submit(prompt_tokens, output_tokens)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise web.HTTPBadRequest(text=f"send JSON with a prompt and max_tokens: {error!r}") from error
        # It cannot be done sooner.
        await asyncio.sleep(output_tokens * self._options.step_s)
        self._catch_up()
        while number not in self._outcomes:
            await asyncio.sleep(_WAKE_S)
            self._catch_up()
        if not self._outcomes.pop(number):
            raise web.HTTPServiceUnavailable(text="the request is too long for the KV cache, or waited too long")
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens}
        return web.json_response({"choices": [{"text": "", "finish_reason": "length"}], "usage": usage})

    async def metrics(self, _: web.Request) -> web.Response:
        self._catch_up()
        lines = [
            f"{name}{{{','.join(f'{label}={json.dumps(text)}' for label, text in labels.items())}}} {value}\n"
            for name, labels, value in NAMES[self._options.names](self._engine.metrics(), self._options.model)
        ]
        return web.Response(text="".join(lines))

    async def health(self, _: web.Request) -> web.Response:
        return web.Response()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", choices=NAMES, required=True)
    for name in ("--model", "--host"):
        parser.add_argument(name, required=True)
    for name in ("--port", "--kv-cache-tokens", "--step-tokens"):
        parser.add_argument(name, type=int, required=True)
    for name in ("--step-s", "--prefill-token-s", "--decode-token-s"):
        parser.add_argument(name, type=float, required=True)
    options = parser.parse_args()
    stand_in, app = StandIn(options), web.Application()
    app.router.add_post("/v1/completions", stand_in.complete)
    app.router.add_get("/metrics", stand_in.metrics)
    app.router.add_get("/health", stand_in.health)
    web.run_app(app, host=options.host, port=options.port, access_log=None, shutdown_timeout=15)


if __name__ == "__main__":
    main()
