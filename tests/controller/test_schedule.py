from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from warmline.controller.tick.schedule import SLOTS, QuerySchedule

NAMESPACES = {f"team-{number}": 1 for number in range(1000)}


def tick(schedule, goes_well, namespaces=NAMESPACES):
    """Returns each query's slot and namespaces, and whether it went well."""
    schedule.assign(namespaces)
    queries = []
    for slot in range(SLOTS):
        for group in schedule.due(slot):
            queries.append((slot, group.namespaces, goes_well(group.namespaces)))
            schedule.note(group, went_well=queries[-1][2])
    return queries


def held_up(queries):
    return {name for _, namespaces, went_well in queries if not went_well for name in namespaces}


def test_slots_are_balanced_by_policies_and_a_new_namespace_moves_no_other_by_more_than_one():
    schedule, namespaces = QuerySchedule(), {"large": 100} | {f"small-{number}": 10 for number in range(90)}
    before = tick(schedule, bool, namespaces)
    assert [sum(namespaces[name] for name in names) for _, names, _ in before] == [100] * SLOTS
    after = {name: slot for slot, names, _ in tick(schedule, bool, namespaces | {"new": 50}) for name in names}
    assert all(abs(after[name] - slot) <= 1 for slot, names, _ in before for name in names)


def test_a_large_namespace_has_its_share_of_the_slots():
    schedule = QuerySchedule()
    schedule.assign({"large": 800, "small": 100, "other": 100})
    groups = [(*each.namespaces, each.part, each.parts) for slot in range(SLOTS) for each in schedule.due(slot)]
    assert groups == [("other", 0, 1), ("small", 0, 1), *(("large", part, 8) for part in range(8))]


def test_a_namespace_that_breaks_its_query_ends_up_alone_and_rejoins_once_it_is_well():
    schedule = QuerySchedule()
    ticks = [tick(schedule, lambda names: "team-77" not in names) for _ in range(100)]
    assert all(held_up(queries) == {"team-77"} for queries in ticks[7:])
    assert len(ticks[-1]) == SLOTS + 1
    assert len([tick(schedule, bool) for _ in range(45)][-1]) == SLOTS


def test_several_such_namespaces_are_all_found():
    schedule, broken = QuerySchedule(), {"team-1", "team-2", "team-3", "team-500"}
    ticks = [tick(schedule, broken.isdisjoint) for _ in range(20)]
    assert held_up(ticks[-1]) == broken


def test_a_prometheus_that_fails_for_all_is_not_sent_more_queries():
    schedule = QuerySchedule()
    tick(schedule, bool)
    assert {len(tick(schedule, lambda _: False)) for _ in range(20)} == {SLOTS}


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.tuples(st.sets(st.integers(0, 199), max_size=30), st.integers(1, 200)), max_size=25))
def test_each_namespace_is_asked_for_once_a_tick_in_at_most_twenty_queries(script):
    schedule = QuerySchedule()
    for broken, count in script:
        namespaces = {str(number): 1 for number in range(count)}
        for _ in range(3):
            queries = tick(schedule, set(map(str, broken)).isdisjoint, namespaces)
            assert len(queries) <= 20
            assert Counter(name for _, names, _ in queries for name in names) == namespaces


def test_prometheus_is_strained_while_more_than_one_tenants_queries_go_badly():
    schedule, few = QuerySchedule(), {"a": 1, "b": 1, "c": 1}
    seen = []
    for broken in ("a", "ab", ""):
        tick(schedule, set(broken).isdisjoint, few)
        seen.append(schedule.is_overloaded)
    assert seen == [False, True, False]


def test_one_broken_slot_of_ten_is_no_strain():
    schedule = QuerySchedule()
    tick(schedule, lambda names: "team-77" not in names)
    assert not schedule.is_overloaded
