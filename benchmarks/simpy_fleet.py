"""The benchmark's fleet as one would plainly write it in SimPy: a yardstick for speed, and a second opinion."""

import random
from collections.abc import Generator
from typing import Any

import simpy

from warmline.sim.server import ServerModel

Process = Generator[simpy.Event, Any, None]


def simulate(server: ServerModel, replicas: int, requests_per_s: float, duration_s: float) -> list[float]:
    """The latencies of the requests that finished."""
    world, chance, latencies_s = simpy.Environment(), random.Random(0), []
    queues = [simpy.Store(world) for _ in range(replicas)]

    def request() -> Process:
        arrived_s, done = world.now, world.event()
        yield chance.choice(queues).put(done)
        yield done
        latencies_s.append(world.now - arrived_s)

    def clients() -> Process:
        while True:
            yield world.timeout(chance.expovariate(requests_per_s))
            world.process(request())

    def instance(queue: simpy.Store) -> Process:
        while True:
            batch = [(yield queue.get())]
            while queue.items and len(batch) < server.max_batch:
                batch.append((yield queue.get()))
            yield world.timeout(server.alpha_s * len(batch) + server.beta_s)
            for done in batch:
                done.succeed()

    world.process(clients())
    for queue in queues * server.instances:
        world.process(instance(queue))
    world.run(until=duration_s)
    return latencies_s
