"""The Nexus rule, against exact arithmetic."""

import math
import random
from fractions import Fraction

from warmline.sim.server import ServerModel
from warmline.tools.plan.floor import nexus_floor


def test_the_worked_example():
    assert nexus_floor(ServerModel(0.003125, 0.05, 64), 0.2, 1600) == (16, 0.1, 160, 10)
    assert nexus_floor(ServerModel(0.003125, 0.05, 64), 0.2, 1600.001).replicas == 11
    assert nexus_floor(ServerModel(0.003125, 0.05, 64), 0.106, 1600) is None


def test_floats_never_move_a_batch_or_a_count_that_fits_exactly():
    draw = random.Random(0)
    for _ in range(2000):
        alpha, beta = Fraction(draw.randint(1, 9999), 10**6), Fraction(draw.randint(0, 999), 10**4)
        size, replicas = draw.randint(1, 60), draw.randint(1, 5000)
        batch = alpha * size + beta
        server = ServerModel(float(alpha), float(beta), 64)
        floor = nexus_floor(server, float(2 * batch), float(replicas * size / batch))
        assert (floor.batch_size, floor.replicas) == (size, replicas)


def test_a_table_with_a_dip_and_instances_that_slow_each_other():
    server = ServerModel(0.0, 0.0, 4, 2, batch_times_s=(0.02, 0.09, 0.04, 0.2), concurrent_slowdown=0.5)
    floor = nexus_floor(server, 0.2, 250)
    assert (floor.batch_size, floor.per_replica_rps, floor.replicas) == (3, 100, 3)
    assert math.isclose(floor.batch_s, 0.06)
