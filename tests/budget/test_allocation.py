from hypothesis import given, settings
from hypothesis import strategies as st

from warmline.budget.allocation import allocate
from warmline.budget.bids import Bid
from warmline.budget.terms import Holding, Member, Terms

SLACK = 1e-5
seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def bid(name, has, *, warm=0, demand=0, wants=0, firm=None, priority=0, size=1, leaving=0, least=0, cap=None):
    """`name` is NAMESPACE or NAMESPACE/POLICY."""
    namespace, _, policy = name.partition("/")
    demand = max(warm, demand)
    wants = max(demand, wants)
    holding = Holding(has, size, (has + leaving) * size)
    firm = wants if firm is None else firm
    return Bid(Member(namespace, policy), Terms(priority, cap), holding, warm, demand, firm, wants, least)


def due(gpus, *bids):
    shares = allocate(gpus, bids)
    return [shares[each.member].due_replicas for each in bids]


def granted(gpus, *bids):
    shares = allocate(gpus, bids)
    return [shares[each.member].granted_replicas for each in bids]


def test_warm_minimums_come_before_any_demand():
    assert due(10, bid("high", 0, demand=20, priority=9), bid("low", 0, warm=3, demand=8)) == [7, 3]


def test_a_low_prioritys_demand_comes_before_a_high_ones_headroom():
    assert due(10, bid("high", 8, demand=4, wants=8, priority=9), bid("low", 2, demand=5, wants=7)) == [5, 5]


def test_a_declared_spike_keeps_no_headroom_from_a_higher_priority():
    assert due(10, bid("high", 2, demand=2, wants=5, priority=9), bid("low", 8, demand=1, wants=99)) == [5, 5]


def test_headroom_that_was_only_just_wanted_takes_nobodys_replica():
    high = bid("high", 2, demand=2, firm=2, wants=5, priority=9)
    assert due(10, high, bid("low", 7, demand=1, wants=7)) == [3, 7]


def test_a_warm_minimum_beyond_its_cap_ranks_as_demand():
    high = bid("high", 0, demand=20, priority=9)
    assert due(10, high, bid("low", 0, warm=99)) == [5, 5]
    assert due(10, high, bid("low/a", 0, warm=99, cap=2), bid("low/b", 0, warm=99, cap=2)) == [8, 1, 1]
    assert due(10, bid("high", 0, demand=3, wants=9, priority=9), bid("low", 0, warm=99, cap=2)) == [3, 7]


def test_equals_share_gpus_evenly_whatever_their_replicas_and_policies():
    assert due(16, bid("a", 0, demand=99), bid("b", 0, demand=99, size=4)) == [8, 2]
    assert due(12, bid("a", 0, demand=99), *(bid(f"b/{n}", 0, demand=99) for n in range(3))) == [6, 2, 2, 2]


def test_the_odd_gpu_stays_where_it_is():
    assert due(5, bid("a", 2, demand=9), bid("b", 3, demand=9)) == [2, 3]
    assert due(5, bid("a", 3, demand=9), bid("b", 2, demand=9)) == [3, 2]


def test_what_a_large_replica_cannot_use_goes_to_small_ones():
    assert due(12, bid("high", 0, demand=2, size=8, priority=9), bid("low", 0, demand=9)) == [1, 4]


def test_seven_slices_fill_a_gpu():
    assert granted(1, bid("a", 0, demand=9, size=1 / 7)) == [7]


def test_a_member_without_gpus_is_never_cut():
    assert granted(0, bid("cpu", 1, demand=9, size=0), bid("gpu", 2, demand=2, least=1)) == [9, 1]


def test_gpus_are_handed_over_only_once_they_are_free():
    high = bid("high", 2, demand=4, priority=9)
    assert granted(6, high, bid("low", 4, demand=4)) == [2, 2]
    assert granted(6, high, bid("low", 2, demand=4, leaving=2)) == [2, 2]
    assert granted(6, high, bid("low", 2, demand=4, leaving=1)) == [3, 2]


def test_a_large_replica_that_waits_keeps_what_is_free_so_far():
    high, small = bid("high", 0, demand=1, size=8, priority=9), bid("small", 0, demand=2)
    assert granted(10, high, small, bid("old", 0, leaving=6)) == [0, 0, 0]
    # These will not leave, so there is nothing to wait for.
    assert granted(10, high, small, bid("paused", 6, demand=6, least=6, priority=-1)) == [0, 2, 6]


def test_a_member_that_cannot_be_cut_costs_no_higher_priority_a_replica():
    assert granted(10, bid("high", 8, demand=9, priority=9), bid("paused", 50, demand=50, least=50)) == [8, 50]


@st.composite
def all_bids(draw, sizes=(1 / 7, 1, 1, 2, 8), is_settled=False):
    terms = st.builds(Terms, st.integers(0, 2), st.none() | st.integers(0, 8))
    by_namespace, bids = draw(st.lists(terms, min_size=1, max_size=4)), []
    for number in range(draw(st.integers(1, 6))):
        namespace, has = draw(st.integers(0, len(by_namespace) - 1)), draw(st.integers(0, 8))
        warm, demand, firm, wants = sorted(draw(st.lists(st.integers(0, 10), min_size=4, max_size=4)))
        size, leaving = draw(st.sampled_from(sizes)), 0 if is_settled else draw(st.integers(0, 2))
        least = 0 if is_settled else min(has, wants, draw(st.sampled_from((0, 1, 99))))
        holding = Holding(has, size, (has + leaving) * size)
        member = Member(f"n{namespace}", f"p{number}")
        bids.append(Bid(member, by_namespace[namespace], holding, warm, demand, firm, wants, least))
    return bids


budgets = st.integers(0, 40)


def at(each, replicas):
    size = each.holding.gpus_per_replica
    return each._replace(holding=Holding(replicas, size, replicas * size))


@seeded
@given(budgets, all_bids())
def test_all_growth_at_once_fits_although_no_cut_has_freed_anything(gpus, bids):
    grants = granted(gpus, *bids)
    growth = sum(max(0, n - b.holding.replicas) * b.holding.gpus_per_replica for b, n in zip(bids, grants, strict=True))
    assert growth == 0 or growth + sum(each.holding.gpus for each in bids) <= gpus + SLACK
    assert all(each.least_replicas <= n <= each.wanted_replicas for each, n in zip(bids, grants, strict=True))


@seeded
@given(budgets, all_bids())
def test_what_is_due_fits_and_leaves_no_room_for_a_replica_that_is_wanted(gpus, bids):
    dues = list(zip(bids, due(gpus, *bids), strict=True))
    left = gpus - sum(n * each.holding.gpus_per_replica for each, n in dues)
    assert left >= -SLACK
    assert all(each.holding.gpus_per_replica > left for each, n in dues if n < each.wanted_replicas)


@seeded
@given(budgets, all_bids(sizes=(1,)))
def test_unmet_demand_leaves_no_headroom_to_anyone_and_only_warm_replicas_to_lower_priorities(gpus, bids):
    dues = list(zip(bids, due(gpus, *bids), strict=True))
    for short in (each for each, n in dues if n < each.demand_replicas):
        for each, n in dues:
            assert n <= (each.warm_replicas if each.terms.priority < short.terms.priority else each.demand_replicas)


@seeded
@given(budgets, all_bids(), st.integers(1, 99))
def test_no_claim_of_a_lower_priority_beyond_its_warm_cap_costs_a_higher_one_its_demand(gpus, bids, greed):
    modest = bid("zz", 0, priority=-1, cap=0)
    greedy = bid("zz", greed, warm=greed, wants=99, priority=-1, cap=0)
    for each, before, after in zip(bids, due(gpus, *bids, modest), due(gpus, *bids, greedy), strict=False):
        assert min(after, each.demand_replicas) == min(before, each.demand_replicas)


@seeded
@given(budgets, all_bids(), st.randoms(use_true_random=False))
def test_the_order_of_the_bids_is_of_no_account(gpus, bids, random):
    assert allocate(gpus, random.sample(bids, len(bids))) == allocate(gpus, bids)


@seeded
@given(budgets, all_bids(is_settled=True))
def test_steady_claims_settle_after_one_hand_over(gpus, bids):
    first = due(gpus, *bids)
    for _ in range(2):
        bids = [at(each, n) for each, n in zip(bids, granted(gpus, *bids), strict=True)]
    assert [each.holding.replicas for each in bids] == first == granted(gpus, *bids)
