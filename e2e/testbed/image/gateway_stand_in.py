"""A stand-in for a gateway: it passes a request on to a Ready pod, or answers 503, and counts it either way."""

import argparse
import asyncio
import signal
from collections import Counter

import control
from ready_pods import ReadyPods
from triton_client import TritonClient


class StandIn:
    def __init__(self, namespace: str, service: str, selector: str, model: str) -> None:
        self._backend = f'backend_namespace="{namespace}",backend_service="{service}"'
        self._pods = ReadyPods(namespace, selector)
        self._model = model
        self._requests_by_code: Counter[int] = Counter()

    def request(self) -> int:
        address = next(iter(self._pods.addresses.values()), None)
        code = 503 if address is None else asyncio.run(self._pass_on(address))
        self._requests_by_code[code] += 1
        return code

    def metrics(self) -> str:
        # As in real gateways, a series begins with its first request.
        counts = self._requests_by_code.copy().items()
        lines = [f'gateway_requests_total{{{self._backend},code="{code}"}} {count}' for code, count in counts]
        return "\n".join(["gateway_build_info 1", *lines]) + "\n"

    async def _pass_on(self, address: str) -> int:
        client = TritonClient(self._model)
        try:
            return 200 if await asyncio.wait_for(client.infer(address, 1, 1, None), 10) else 500
        except (OSError, EOFError):
            return 502
        finally:
            client.keep_only(())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--namespace", "--service", "--selector", "--model"):
        parser.add_argument(name, required=True)
    stand_in = StandIn(**vars(parser.parse_args()))
    control.serve({"/metrics": stand_in.metrics, "/request": stand_in.request, "/ready": dict})
    signal.pause()


if __name__ == "__main__":
    main()
