"""The election's timing, on a clock that the test moves. Real processes and a real Lease are in e2e/integration."""

import pytest
from kubernetes import client

from warmline.controller.leadership import HELD_S, LEASE_S, Leadership
from warmline.kube.client import KubeClient, Scale
from warmline.kube.lease import Lease
from warmline.kube.transport import KubeError, Transport


class Left(BaseException):
    pass


def leave():
    raise Left


class Store:
    """Stands in for the API server's one Lease."""

    def __init__(self):
        self.now_s, self.lease, self.versions = 0.0, None, 0
        self.is_away, self.loses_answers, self.answer_takes_s = False, False, 0

    def replica(self):
        replica = Leadership(self, lambda: self.now_s, leave)
        replica.step()
        return replica

    def read(self):
        if self.is_away:
            raise KubeError(None, "away")
        return self.lease

    def write(self, last, holder, duration_s):
        if last != self.read():
            raise KubeError(409 if self.lease else 404, "changed")
        self.versions += 1
        self.lease = Lease(str(self.versions), holder, duration_s)
        self.now_s += self.answer_takes_s
        if self.loses_answers:
            raise KubeError(None, "timed out")
        return self.lease

    def run(self, seconds, *replicas):
        for _ in range(seconds):
            self.now_s += 1
            for replica in replicas:
                replica.step()


def test_a_standby_never_takes_a_lease_that_is_renewed_and_may_not_write():
    store = Store()
    leader, standby = store.replica(), store.replica()
    store.run(100, leader, standby)
    leader.check()
    with pytest.raises(KubeError, match="is not the leader"):
        standby.check()


def test_a_silent_leader_loses_the_right_to_write_well_before_the_standby_gains_it():
    store = Store()
    leader, standby = store.replica(), store.replica()
    store.run(int(HELD_S) - 1, standby)
    leader.check()
    store.run(1, standby)
    with pytest.raises(Left):
        leader.check()
    store.run(LEASE_S - int(HELD_S) - 1, standby)
    assert not standby.is_leader
    store.run(1, standby)
    standby.check()


def test_the_time_held_counts_from_when_the_renewal_was_sent():
    store = Store()
    store.answer_takes_s = HELD_S
    with pytest.raises(Left):
        store.replica().check()


def test_a_leader_rides_out_a_short_outage_and_leaves_in_a_long_one():
    store = Store()
    leader = store.replica()
    for store.is_away, seconds in ((True, 8), (False, 20), (True, 9)):
        store.run(seconds, leader)
    with pytest.raises(Left):
        store.run(1, leader)


def test_a_renewal_whose_answer_was_lost_does_not_cost_the_lease():
    store = Store()
    leader = store.replica()
    for store.loses_answers, seconds in ((True, 2), (False, 30)):
        store.run(seconds, leader)
    leader.check()


def test_a_leader_that_finds_another_holder_leaves_at_once():
    store = Store()
    leader = store.replica()
    store.write(store.lease, "someone", LEASE_S)
    with pytest.raises(Left):
        store.run(2, leader)


def test_deleting_the_lease_does_not_make_two_leaders():
    store = Store()
    leader, standby = store.replica(), store.replica()
    store.lease = None
    store.run(30, standby, leader)
    assert (leader.is_leader, standby.is_leader) == (True, False)


def test_a_leader_that_stops_writes_no_more_and_hands_over_at_once():
    store = Store()
    leader, standby = store.replica(), store.replica()
    leader.stop()
    with pytest.raises(KubeError):
        leader.check()
    leader.run(on_winning=None)
    standby.step()
    assert standby.is_leader


def test_the_lease_is_checked_again_before_the_retry_of_a_write(monkeypatch):
    store, sent = Store(), []
    transport = Transport(client.Configuration(host="http://127.0.0.1:1"), store.replica().check)

    class Answer:
        def __init__(self, method, *_, **__):
            sent.append(method)
            self.status = 409 if method == "PATCH" else 200
            # The process freezes while it waits.
            store.now_s += HELD_S

        def read(self):
            return '{"metadata": {"uid": "u", "resourceVersion": "2"}, "spec": {"replicas": 8}}'

    monkeypatch.setattr(transport._api, "call_api", Answer)
    with pytest.raises(Left):
        KubeClient(transport).set_replicas(Scale("/scale", "u", "1", 8, 8, "app=x"), 6)
    assert sent == ["PATCH", "GET"]
