"""The soak's judge, on made-up records."""

import json
from datetime import UTC, datetime

import pytest

from benchmarks import pages
from e2e.soak import __main__ as command
from e2e.soak.audit import add_audit_log
from e2e.soak.judge import Cause, judge
from e2e.soak.leadership import longest_gap_s, takeover_s
from e2e.soak.plan import Kind, Plan, PlannedFault, make_plan
from e2e.soak.record import Fault, Reading, Record, Renewal, Scaling, Write
from e2e.testbed.load import Request

FREEZE = Fault(Kind.LEADER_FROZEN, 100, 100, 122, "a")
OUTAGE = Fault(Kind.API_SERVER_AWAY, 300, 300, 420)
NO_PROMETHEUS = Fault(Kind.PROMETHEUS_STOPPED, 600, 602, 640)
KILL = Fault(Kind.POD_KILLED, 800, 800, 800, "killed")


@pytest.fixture
def record():
    """A good run: `a` leads until it is frozen, and then `b`, which the API server's outage restarts."""
    faults = [FREEZE, OUTAGE, NO_PROMETHEUS, KILL]
    terms = [("a", -10, range(0, 101, 2)), ("b", -10, range(116, 301, 2)), ("b", 310, range(430, 1801, 2))]
    load = [(0, 10), (1000, 10), (1001, 70), (1100, 70), (1101, 10)]
    return Record(
        seed=1,
        setting="Made up.",
        plan=Plan(1800, load, [PlannedFault(fault.kind, fault.begun_s, 0) for fault in faults]),
        ended_s=1800,
        faults=faults,
        scalings=[Scaling(50, 2, 5, "a"), Scaling(200, 5, 4, "b")],
        changes_by_generation=2,
        writes=[Write(50, "a", "deployments/scale"), Write(200, "b", "deployments/scale")],
        renewals=[Renewal(at_s, f"{pod}_{born_s}", 15) for pod, born_s, times_s in terms for at_s in times_s],
        pod_deleted_s={"removed": 200.1},
        readings=[Reading(at_s, pod, born_s, at_s, 90) for pod, born_s, times_s in terms for at_s in times_s],
        requests=[Request(200, 0.3, True, "removed"), Request(1799, 0.2, True, "kept")],
    )


def failure(record):
    [only] = judge(record).failures
    return only


def add_scale_down(record, time_s, writer, after=3):
    record.scalings = sorted([*record.scalings, Scaling(time_s, 4, after, writer)])
    record.changes_by_generation += 1


def test_a_good_run_passes(record):
    assert judge(record).failures == []


@pytest.mark.parametrize(
    ("time_s", "writer", "after", "why"),
    [
        (605, "b", 3, "doubtful"),
        (647, "b", 3, "doubtful"),
        (122.1, "a", 3, "a did not hold the Lease"),
        (425, "b", 3, "b did not hold the Lease"),
        (1050, "b", 2, "cannot serve the 70 requests"),
    ],
)
def test_a_wrong_scale_down_fails(record, time_s, writer, after, why):
    add_scale_down(record, time_s, writer, after)
    assert why in failure(record)


@pytest.mark.parametrize(("time_s", "after"), [(603, 3), (649, 3), (1050, 3), (1005, 2)])
def test_a_scale_down_just_outside_the_rules_passes(record, time_s, after):
    add_scale_down(record, time_s, "b", after)
    assert judge(record).failures == []


def add_fault(record, kind, **fields):
    record.faults.append(Fault(kind, 900, 900, 940, **fields))


def test_a_scale_down_below_a_persons_count_fails_and_the_persons_own_does_not(record):
    add_fault(record, Kind.PERSON)
    add_scale_down(record, 940, "admin")
    assert judge(record).failures == []
    add_scale_down(record, 920, "b")
    assert "a person had raised" in failure(record)


def test_a_release_must_be_followed_by_a_scale_up_and_may_lose_requests(record):
    add_fault(record, Kind.RELEASE)
    record.requests.append(Request(901, 0.3, False, "removed"))
    assert "no scale-up followed" in failure(record)
    add_scale_down(record, 1000, "b", after=5)
    assert judge(record).failures == []


def test_a_jobs_pod_that_was_counted_fails(record):
    add_fault(record, Kind.JOB, harm="it was counted")
    assert "it was counted" in failure(record)


def test_any_write_by_a_deposed_leader_fails(record):
    record.writes.append(Write(122.1, "a", "events"))
    assert "a wrote to events" in failure(record)


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        (Request(200, 0.3, False, "removed"), Cause.SCALE_DOWN),
        (Request(203, 0.0, False, "removed"), Cause.SCALE_DOWN),
        (Request(150, 0.3, False, "removed"), Cause.OTHER),
        (Request(799.9, 0.2, False, "killed"), Cause.KILLED_POD),
        (Request(900, 0.2, False, "killed"), Cause.SCALE_DOWN),
        (Request(800, 0.2, False, "kept"), Cause.OTHER),
        (Request(800, 0.0, False, ""), Cause.OTHER),
    ],
)
def test_a_lost_request_is_put_down_to_its_cause(record, lost, cause):
    record.requests.append(lost)
    record.pod_deleted_s["killed"] = 900
    verdict = judge(record)
    assert {found: requests for found, requests in verdict.lost.items() if requests} == {cause: [lost]}
    assert len(verdict.failures) == (cause is Cause.SCALE_DOWN)


@pytest.mark.parametrize(
    ("extra_mib", "grows"),
    [
        (lambda time_s: time_s / 60 * 0.25, True),
        (lambda time_s: 30 * (time_s > 700), False),
        (lambda time_s: 30 * (1700 < time_s < 1720), False),
    ],
    ids=["leak", "warm-up", "spike"],
)
def test_only_lasting_growth_of_memory_fails(record, extra_mib, grows):
    record.readings = [found._replace(resident_mib=90 + extra_mib(found.time_s)) for found in record.readings]
    assert ["Memory grew" in found for found in judge(record).failures] == [True] * grows


def test_a_life_counts_from_the_first_tick(record):
    record.readings += [Reading(310 + count / 10, "b", 310, None, 70) for count in range(1000)]
    record.readings.sort(key=lambda found: found.time_s)
    assert [(growth.life_s, growth.mib) for growth in judge(record).growths if growth.is_leader] == [(1370, 0)]


@pytest.mark.parametrize(
    ("field", "spoil", "why"),
    [
        ("scalings", lambda old: [old[0], Scaling(200, 5, 6, "b")], "no scale-down"),
        ("scalings", lambda old: [old[0], Scaling(200, 5, 1, "b")], "no replica to lose"),
        ("changes_by_generation", lambda old: old + 1, "2 of the target's 3 changes"),
        ("faults", lambda old: old[:-1], "only 3 of 4 faults"),
        ("faults", lambda old: [*old[:-1], KILL._replace(failure="it lives")], "it lives"),
        ("faults", lambda old: [FREEZE._replace(ended_s=110), *old[1:]], "did not pass on"),
        ("faults", lambda old: [FREEZE._replace(pod="b"), *old[1:]], "did not pass on"),
        ("requests", lambda old: old[1:], "in flight"),
        ("requests", lambda old: old[:1], "load ended early"),
        ("readings", lambda old: [found for found in old if found.time_s < 1700], "no leader was ticking"),
        ("readings", lambda old: [*old[:-1], old[-1]._replace(started_s=1790)], "too short to judge its memory"),
        ("errors", lambda old: ["could not read"], "could not read"),
    ],
)
def test_a_run_that_could_hide_a_fault_fails(record, field, spoil, why):
    setattr(record, field, spoil(getattr(record, field)))
    assert why in failure(record)


def test_gaps_are_between_the_ticks_of_leaders(record):
    record.readings += [Reading(at_s, "b", -10, at_s, 90) for at_s in range(101, 116)]  # Still the standby.
    assert takeover_s(record, FREEZE) == 16
    assert longest_gap_s(record) == 130
    assert longest_gap_s(record, (Kind.API_SERVER_AWAY,)) == 16
    assert longest_gap_s(record, (Kind.API_SERVER_AWAY, Kind.LEADER_FROZEN)) == 2


def test_a_saved_record_sets_the_page_and_the_exit_code(record, tmp_path, monkeypatch):
    page, saved = tmp_path / "soak.md", tmp_path / "soak.json"
    page.write_text("".join(each.read_text() for each in pages.PAGES))
    monkeypatch.setattr(pages, "PAGES", [page])
    record.save(saved)
    assert command.main([f"--record={saved}"]) == 0
    assert "Made up.\nSeed 1, 30 minutes. **Passed.**" in page.read_text()

    add_scale_down(record, 610, "b")
    record.save(saved)
    assert command.main([f"--record={saved}"]) == 1
    assert "| Wrong scale-downs | 1 |" in page.read_text()


def test_the_audit_log_gives_writers_holders_and_deletions():
    def entry(time_s, verb, resource, namespace="soak", code=200, spec=None, user="system:serviceaccount:warmline:w"):
        name, _, subresource = resource.partition("/")
        fields = {
            "requestReceivedTimestamp": datetime.fromtimestamp(1000 + time_s, UTC).isoformat(),
            "verb": verb,
            "user": {"username": user, "extra": {"authentication.kubernetes.io/pod-name": ["a"]}},
            "objectRef": {"resource": name, "subresource": subresource, "namespace": namespace, "name": "it"},
            "responseStatus": {"code": code},
            "responseObject": {"spec": spec or {}},
        }
        return json.dumps(fields)

    lines = [
        entry(1, "update", "leases", "warmline", spec={"holderIdentity": "a_1", "leaseDurationSeconds": 15}),
        entry(2, "update", "leases", "warmline", code=409),
        entry(3, "update", "deployments/scale", code=409),
        entry(4, "update", "deployments/scale", spec={"replicas": 1}),
        '{"cut short',
        entry(5, "patch", "deployments/scale", "testbed", user="admin"),
        entry(6, "delete", "pods", user="admin"),
        entry(7, "delete", "pods", user="admin"),
    ]
    record = Record(seed=1, setting="", plan=make_plan(5, 1))
    add_audit_log(record, lines, origin_unix_s=1000, first_replicas=2)
    assert record.renewals == [Renewal(1, "a_1", 15)]
    assert record.writes == [Write(3, "a", "deployments/scale"), Write(4, "a", "deployments/scale")]
    assert record.scalings == [Scaling(4, 2, 1, "a")]
    assert record.pod_deleted_s == {"it": 6}


@pytest.mark.parametrize("minutes", [5, 30, 240])
@pytest.mark.parametrize("seed", range(5))
def test_a_plan_has_every_fault_and_leaves_a_long_life(minutes, seed):
    plan = make_plan(minutes, seed)
    assert plan == make_plan(minutes, seed) != make_plan(minutes, seed + 1)
    assert {fault.kind for fault in plan.faults} == set(Kind)
    assert plan.load_points[-1][0] == pytest.approx(minutes * 60)
    fatal = (Kind.LEADER_KILLED, Kind.LEADER_FROZEN, Kind.API_SERVER_AWAY)
    assert max(fault.at_s + fault.duration_s for fault in plan.faults if fault.kind in fatal) < 0.65 * plan.duration_s
    if minutes >= 30:
        assert [fault.duration_s for fault in plan.faults if fault.kind is Kind.API_SERVER_AWAY] == [120]
