"""What goes first when the operator cannot keep up, on a clock that the test moves."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from tests.controller.rig import Rig
from warmline.controller.tick.load_monitor import LoadMonitor
from warmline.prometheus.collector import Signals
from warmline.servers.reading.server import Scrape
from warmline.servers.reading.triton_counters import PENDING


@pytest.mark.parametrize(("running", "age_s", "waits"), [(2, 0, False), (3, 0, True), (3, 10, False)])
def test_a_slot_waits_for_one_of_three_that_still_run_unless_they_hang(running, age_s, waits):
    async def start_a_slot():
        clock = SimpleNamespace(now_s=0)
        load = LoadMonitor(10, lambda: clock.now_s)
        slots = [asyncio.create_task(asyncio.Event().wait()) for _ in range(running)]
        for slot in slots:
            load.note_start(slot)
        clock.now_s = age_s
        waiting = asyncio.create_task(load.wait_for_room(slot_s=600))
        await asyncio.sleep(0)
        assert waiting.done() != waits
        clock.now_s += 2
        slots[0].cancel()
        assert await waiting == 2 * waits

    asyncio.run(start_a_slot())


def test_history_gives_way_to_slow_decisions():
    rig = Rig("slow")
    rig.on_get_scale["slow"] = lambda: setattr(rig, "now_s", rig.now_s + 4)
    rig.tick()
    assert not rig.is_overloaded
    rig.tick()
    assert rig.is_overloaded


def test_a_policy_with_a_new_queue_waits_behind_no_other():
    rig, release = Rig("surging", *(f"calm-{number}" for number in range(20))), threading.Event()
    rig.add_pod("pod")
    rig.tick()
    worker = next(each for ref, each in rig.loop.workers.by_policy.items() if ref.name == "surging")
    for policy in rig.index.policies():
        if policy.ref.name != "surging":
            rig.on_get_scale[policy.ref.name] = release.wait
    # It would be the last of its namespace.
    policies = sorted(rig.index.policies(), key=lambda policy: policy.ref.name == "surging")
    rig.index.policies = lambda: policies
    queue = {("ml", "pod"): Scrape(0, {"detector": {(PENDING, "1"): 50}})}
    rig.collect, rig.now_s = lambda *_: Signals({"triton": queue}), 15
    try:
        rig.tick(until=lambda: worker.last_done_s == 15)
        assert [ref.name for ref, each in rig.loop.workers.by_policy.items() if each.last_done_s == 15] == ["surging"]
    finally:
        release.set()
        rig.runner.close()


def test_a_large_namespace_is_read_in_parts_that_leave_out_no_policy():
    names = [f"model-{number}" for number in range(100)]
    rig, asked = Rig(*names), []
    rig.collect = lambda _, prefixes, *__: asked.append(prefixes) or Signals()
    rig.tick()
    assert list(map(len, asked)) == [25] * 4
    assert (set().union(*asked), set(rig.statuses)) == ({f"{name}-" for name in names}, set(names))
