"""The activator on a test cluster: twenty rounds of sleep and wake, a SIGKILL, and 5,000 held connections."""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.pages import Verdict, hardware, verdict_table, write_tables
from e2e.testbed import callers, release, sleeper
from e2e.testbed.bed import Bed, open_testbed
from e2e.testbed.policy import Policy
from e2e.testbed.sleeper import Sleeper
from e2e.testbed.wait import wait_for
from e2e.testbed.workload import Workload

_ROUNDS, _CONNECTIONS = 20, 5000
_LONGEST_WRITE_S, _MOST_MIB = 2.0, 200
_WHILE_READY = 500
_DEPLOYMENT = "deployment/warmline-activator"


def _sleep_and_wake(asleep: Sleeper) -> list[Verdict]:
    rounds = []
    for number in range(_ROUNDS):
        rounds.append(asleep.play_round(during_handover=number % 2 == 1, deletes_activator=number % 5 == 2))
        print(f"Round {number + 1}: {rounds[-1]}")
    answered, failed = sum(each.called.answered for each in rounds), sum(len(each.called.failures) for each in rounds)
    # In a handover the last pod may answer the first requests itself, and then nothing waits for the write.
    writes_s = [each.write_s for each in rounds[::2]]
    lost, before, after = asleep.kill_a_holder()
    killed = len(before.failures) + len(after.failures)
    return [
        (f"Requests that failed in {_ROUNDS} rounds", "0", f"{failed} of {answered + failed:,}", not failed),
        (
            "From the first request at zero to the scale write",
            f"{_LONGEST_WRITE_S:g} s",
            f"median {median(writes_s):.2f} s, longest {max(writes_s):.2f} s",
            max(writes_s) <= _LONGEST_WRITE_S,
        ),
        ("Requests that failed after a SIGKILL", f"the {lost} that it held", str(killed), killed == lost),
    ]


def _hold_many(bed: Bed, asleep: Sleeper) -> list[Verdict]:
    """All to one pod, by the address in its slice."""
    asleep.await_sleep()
    asleep.gate(is_closed=True)
    pod, own = next(iter(asleep.slices().items()))
    address, port = own["endpoints"][0]["addresses"][0], next(p["port"] for p in own["ports"] if p["name"] == "http")
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(callers.call, asleep.workload, address, port=port, http=_CONNECTIONS)
        wait_for(
            lambda: asleep.held_by(pod)["connections"] == _CONNECTIONS, "all to be held", timeout_s=90, interval_s=1
        )
        asleep.gate(is_closed=False)
    status = bed.cluster.kubectl("exec", f"--namespace={release.NAMESPACE}", pod, "--", "cat", "/proc/1/status").stdout
    peak_mib, answered = int(re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", status)[0]) / 1024, calling.result().answered

    asleep.policy.change({"scaleDown": {"delay": "1h"}})
    asleep.await_handover()
    pods = [each["metadata"]["name"] for each in bed.release.pods("activator")]
    called = callers.call(asleep.workload, asleep.address, http=_WHILE_READY // 2, grpc=_WHILE_READY // 2)
    ages_s = [asleep.held_by(each)["asked_ago_s"] for each in pods]
    reached = sum(age_s is not None and time.time() - age_s > called.began_at_s for age_s in ages_s)
    return [
        (
            f"One pod's peak memory, holding {_CONNECTIONS:,}",
            f"{_MOST_MIB} MiB",
            f"{peak_mib:.0f} MiB",
            peak_mib <= _MOST_MIB,
        ),
        ("Those that were then answered", "all", f"{answered:,}", answered == _CONNECTIONS),
        (
            f"Pods of the activator that saw any of {_WHILE_READY} requests while a pod was Ready",
            "0",
            str(reached),
            not reached and called.answered == _WHILE_READY,
        ),
    ]


def _lose_the_activator(bed: Bed, asleep: Sleeper) -> list[Verdict]:
    """First its pods go, and then the chart's option. Each wait fails the run if it does not end."""
    asleep.policy.change({"scaleDown": {"delay": "0s"}})
    woken_s = []
    for lose in (
        lambda: bed.cluster.kubectl("scale", f"--namespace={release.NAMESPACE}", _DEPLOYMENT, "--replicas=0"),
        bed.release.install,
    ):
        bed.cluster.kubectl("scale", f"--namespace={release.NAMESPACE}", _DEPLOYMENT, "--replicas=2")
        asleep.await_sleep()
        lost_at_s = time.monotonic()
        lose()
        wait_for(asleep.workload.replicas, "a replica", timeout_s=120)
        woken_s.append(time.monotonic() - lost_at_s)
        asleep.await_handover()
    failed = len(callers.call(asleep.workload, asleep.address, http=20, grpc=20).failures)
    result = f"a replica after {woken_s[0]:.0f} s and {woken_s[1]:.0f} s; {failed} of 40 requests then failed"
    return [("At zero, the activator is stopped; and then turned off in the chart", "a replica", result, not failed)]


def main() -> int:
    with open_testbed(allow_kind=False) as bed:
        bed.release.install(values={"activator": {"enabled": True}})
        workload = Workload(bed.cluster, "sleeper", sleeper.MODEL)
        address = sleeper.add_service(workload)
        asleep = Sleeper(
            bed.release, Policy(workload, **sleeper.policy_options(workload, maxHeld=_CONNECTIONS)), address
        )
        verdicts = _sleep_and_wake(asleep) + _hold_many(bed, asleep) + _lose_the_activator(bed, asleep)
    table = f"{verdict_table(verdicts)}\n\nOn {hardware()}."
    print(table)
    write_tables("activator", {"results": table})
    return 0 if all(is_met for *_, is_met in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
