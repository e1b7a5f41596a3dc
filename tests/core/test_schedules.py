import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from tests.core.builders import TICK_S, Story, counts, policy
from warmline.api.cron import last_start_s, next_start_s
from warmline.api.reasons import Reason
from warmline.core.limits import floor
from warmline.core.limits.floor import find_floor
from warmline.core.observation import SignalProblem
from warmline.core.timing import Timing

BERLIN = ZoneInfo("Europe/Berlin")
# Changes of an hour, of half an hour, of two hours, at midnight, and of a whole day.
CHANGES = [
    ("Europe/Berlin", "2026-03-29T01:00Z"),
    ("Europe/Berlin", "2026-10-25T01:00Z"),
    ("America/New_York", "2026-03-08T07:00Z"),
    ("America/New_York", "2026-11-01T06:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("Antarctica/Troll", "2026-10-25T01:00Z"),
    ("America/Santiago", "2024-04-07T03:00Z"),
    ("America/Santiago", "2024-09-08T04:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
]
MINUTES = {"0": {0}, "30": {30}, "15,45": {15, 45}, "59": {59}, "*/20": {0, 20, 40}, "*": set(range(60))}
HOURS = {"0": {0}, "1": {1}, "2": {2}, "1-3": {1, 2, 3}, "23": {23}, "*/2": set(range(0, 24, 2)), "*": set(range(24))}
WEEKDAYS = {"*": set(range(1, 8)), "0,2,5": {7, 2, 5}, "MON-SAT": set(range(1, 7))}


def at(text):
    return datetime.fromisoformat(text).timestamp()


def schedule(cron="0 9 * * *", duration="1h", replicas=4, zone="Europe/Berlin"):
    return {"cron": cron, "timeZone": zone, "duration": duration, "minWarmReplicas": replicas}


def lead(lead_s):
    return Timing(lead_s - 2 * TICK_S, TICK_S, TICK_S)


def watch_the_clock(faces, minute, hour, weekday):
    """The starts that someone would note who looked at the wall clock each minute."""

    def matches(face):
        return face.minute in MINUTES[minute] and face.hour in HOURS[hour] and face.isoweekday() in WEEKDAYS[weekday]

    if "*" in minute + hour:
        return [at_s for at_s, face in faces if matches(face)]
    starts_s, latest = [], faces[0][1]
    for at_s, face in faces:
        passed = [latest + timedelta(minutes=n + 1) for n in range((face - latest) // timedelta(minutes=1))]
        starts_s += [at_s] * any(map(matches, passed))
        latest = max(latest, face)
    return starts_s


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_starts_and_floors_agree_with_watching_the_clock_through_a_change(name, change):
    zone, change_s, draw = ZoneInfo(name), round(at(change)), random.Random(change)
    minutes_s = range(change_s - 5 * 86_400, change_s + 5 * 86_400, 60)
    faces = [(at_s, datetime.fromtimestamp(at_s, zone).replace(tzinfo=None)) for at_s in minutes_s]
    assert faces[7200][1] - faces[7199][1] != timedelta(minutes=1)
    schedules, windows = [], []
    for hour in HOURS:
        minute, weekday = draw.choice(list(MINUTES)), draw.choice(list(WEEKDAYS))
        cron, starts_s = f"{minute} {hour} * * {weekday}", watch_the_clock(faces, minute, hour, weekday)
        for off_s in (-1, 0, 0.5, *(draw.uniform(-8000, 8000) for _ in range(6)), draw.uniform(-86_400, 86_400)):
            now_s = change_s + off_s
            assert next_start_s(cron, zone, now_s) == min(each for each in starts_s if each > now_s), (cron, off_s)
            assert last_start_s(cron, zone, now_s) == max(each for each in starts_s if each <= now_s), (cron, off_s)
        duration_s, replicas = draw.choice([30, 600, 5400]), draw.randint(2, 9) if "*" not in minute else 2
        schedules.append(schedule(cron, f"{duration_s}s", replicas, name))
        windows += [(each, each + duration_s, replicas) for each in starts_s if abs(each - change_s) < 30_000]

    spec, found, ordered_s = policy(schedules=schedules), None, 0
    for now_s in range(change_s - 9000, change_s + 9000, 170):
        lead_s = draw.choice([60, 60, 60, 400])
        found, ordered_s = find_floor(spec, lead(lead_s), now_s, found), max(ordered_s, now_s + lead_s)
        due = [replicas for start_s, end_s, replicas in windows if start_s <= ordered_s and now_s < end_s]
        assert found.replicas == max(due, default=1)


@pytest.mark.parametrize(
    ("cron", "after", "start"),
    [
        ("0 9 * * *", "2026-03-28T12:00Z", "2026-03-29T07:00Z"),
        ("30 2 * * *", "2026-03-28T12:00Z", "2026-03-29T01:00Z"),
        ("30 2 * * *", "2026-10-24T12:00Z", "2026-10-25T00:30Z"),
        ("30 2 * * *", "2026-10-25T01:10Z", "2026-10-26T01:30Z"),
        ("30 * * * *", "2026-10-25T00:30Z", "2026-10-25T01:30Z"),
        ("0 0 29 2 *", "2026-01-01T00:00Z", "2028-02-28T23:00Z"),
        ("0 12 13 * FRI", "2026-01-10T00:00Z", "2026-01-13T11:00Z"),
        ("0 12 L * *", "2026-02-01T00:00Z", "2026-02-28T11:00Z"),
        ("0 12 * * MON#1", "2026-02-03T00:00Z", "2026-03-02T11:00Z"),
    ],
)
def test_known_starts(cron, after, start):
    assert next_start_s(cron, BERLIN, at(after)) == at(start)


def story_at(time, replicas=1, **fields):
    story = Story(replicas, **fields)
    story.now_s = at(time) - TICK_S
    return story


def test_pods_are_ordered_a_lead_time_early_and_go_after_the_end():
    story = story_at("2026-07-01T08:50+02:00", schedules=[schedule(duration="10m")], coldStart={"fixed": "270s"})
    decisions = story.run(120, 5)
    assert counts(decisions)[:80] == [1] * 20 + [4] * 60
    assert counts(decisions)[80] == 3
    assert counts(decisions)[-1] == 1
    assert {each.reason for each in decisions[20:80]} == {Reason.SCHEDULE}
    assert (
        decisions[20].note
        == 'the schedule "0 9 * * *" keeps at least 4 replicas Ready from Wed 09:00 to Wed 09:10, Europe/Berlin time'
    )


def test_an_order_stands_when_the_lead_time_shrinks():
    story = story_at("2026-07-01T08:45+02:00", schedules=[schedule()], coldStart={"fixed": "20m"})
    story.run(2, 5)
    story.spec = policy(schedules=[schedule()], coldStart={"fixed": "10s"}, scaleDown={"delay": "0s"})
    assert set(counts(story.run(60, 5))) == {4}


def test_a_schedule_beats_bad_signals_and_load_beats_a_schedule_up_to_the_maximum():
    story = story_at("2026-07-01T09:10+02:00", schedules=[schedule()], maxReplicas=6)
    decision = story.see([], SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "down"))
    assert (decision.desired_replicas, decision.reason) == (4, Reason.SCHEDULE)
    assert story.run(10, 500)[-1].desired_replicas == 6


def test_a_schedule_alone_takes_a_target_from_zero_and_back_with_no_fallback():
    fields = {"minWarmReplicas": 0, "fallbackReplicas": 9, "coldStart": {"fixed": "90s"}}
    story = story_at("2026-07-01T08:00+02:00", 0, schedules=[schedule(duration="10m", replicas=2)], **fields)
    assert counts([story.see([]) for _ in range(233)]) == [0] * 232 + [2]
    assert {(each.desired_replicas, each.reason) for each in [story.see([]) for _ in range(10)]} == {(2, "Schedule")}
    assert counts(story.run(38, 0)) == [2] * 37 + [0]


def test_dates_are_worked_out_only_when_something_changes(monkeypatch):
    asked = []
    monkeypatch.setattr(floor, "next_start_s", lambda *given: asked.append(given) or next_start_s(*given))
    spec, found, day_s = policy(schedules=[schedule()]), None, round(at("2026-07-01T00:00Z"))
    for now_s in range(day_s, day_s + 86_400, 15):
        found = find_floor(spec, lead(300), now_s, found)
    assert len(asked) == 3


def test_an_edit_or_a_clock_that_is_set_back_counts_at_once():
    spec, now_s = policy(schedules=[schedule()]), at("2026-07-01T09:30+02:00")
    found = find_floor(spec, lead(300), now_s)
    assert find_floor(policy(schedules=[schedule(replicas=7)]), lead(300), now_s, found).replicas == 7
    assert find_floor(spec, lead(300), now_s - 7200, found).replicas == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cron": "@daily"}, "five fields"),
        ({"cron": "0 24 * * *"}, "bad hour"),
        ({"cron": "*/0 9 * * *"}, "bad minute"),
        ({"cron": "0 9 * * Monday"}, "bad day-of-week"),
        ({"cron": "0 9 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 9 */31 2 1#5"}, "never comes"),
        ({"zone": "europe/berlin"}, "such as Europe/Berlin"),
        ({"zone": "America/NewYork"}, "such as America/New_York"),
        ({"zone": "localtime"}, "is unknown"),
        ({"zone": "+02:00"}, "must be an IANA name"),
    ],
)
def test_a_bad_cron_or_zone_is_named(fields, words):
    with pytest.raises(ValidationError, match=words):
        policy(schedules=[schedule(**fields)])
