"""Prints a line of JSON for each answer of an operator's /metrics, until it is stopped.

It runs in the node's network and asks the pod directly, so it goes on while the API server is away.
"""

import json
import sys
import time
from http.client import HTTPConnection, HTTPException

_EVERY_S = 0.8
_SERIES = ("process_start_time_seconds", "warmline_tick_timestamp_seconds", "process_resident_memory_bytes")


def main(address: str) -> None:
    while True:
        connection = HTTPConnection(address, timeout=5)
        try:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        except (OSError, HTTPException):
            lines = []  # Killed or frozen.
        finally:
            connection.close()
        values = {name: float(value) for name, _, value in (line.partition(" ") for line in lines) if name in _SERIES}
        if values:
            print(json.dumps([time.time(), *map(values.get, _SERIES)]), flush=True)
        time.sleep(_EVERY_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
