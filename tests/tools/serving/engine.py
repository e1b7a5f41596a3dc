"""A stand-in for an OpenAI-compatible server, on loopback. Real vLLM is in the integration tier."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress

from aiohttp import web


@contextmanager
def stand_in_engine(*, token_s=0.002, paths=("completions",), models=("chat",), is_strict=False, key=None, fails=None):
    """Gives its address and the requests that it answered. A strict one refuses keys that OpenAI does not have."""
    answered = []

    async def list_models(_):
        return web.json_response({"data": [{"id": name} for name in models]})

    async def complete(request):
        body = await request.json()
        if key and request.headers.get("authorization") != f"Bearer {key}":
            raise web.HTTPUnauthorized
        if is_strict and "ignore_eos" in body:
            raise web.HTTPBadRequest(text="unknown key")
        if fails and fails(len(answered)):
            raise web.HTTPServiceUnavailable(text="overloaded")
        answered.append(body)
        is_chat, tokens = "messages" in body, body["max_tokens"]
        words = (body["messages"][0]["content"] if is_chat else body["prompt"]).split()
        usage = {"prompt_tokens": len(words) + 7 * is_chat, "completion_tokens": tokens}
        piece = {"choices": [{"delta": {"content": "a"}} if is_chat else {"text": "a"}]}
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            for event in [*[piece] * tokens, {"choices": [], "usage": usage}]:
                await asyncio.sleep(token_s)
                await response.write(f"data: {json.dumps(event)}\n\n".encode())
            await response.write(b"data: [DONE]\n\n")
        return response

    app = web.Application()
    app.add_routes([web.get("/v1/models", list_models), *(web.post(f"/v1/{path}", complete) for path in paths)])
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}", answered
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
