from hypothesis import given, settings
from hypothesis import strategies as st

from warmline.budget.allocation import allocate
from warmline.budget.ledger import Ledger
from warmline.budget.terms import Member, Terms, holding_of
from warmline.core.grant import Claim, Cut
from warmline.core.timing import Timing

# A lead time of 20 ticks.
TIMING = Timing(cold_start_s=270, sample_s=15, tick_s=15)
PRIORITIES = {"high": 9, "low": 0, "peer": 0}


class Pool:
    """Members of one GPU a replica, whose pods come and go at once."""

    def __init__(self, gpus, **replicas):
        self.ledger, self.replicas, self.now_s = Ledger("shared", gpus), replicas, 0.0
        for name in replicas:
            self.ledger.expect(Member(name, name), Terms(PRIORITIES[name]), name, self.holding(name), 0.0)

    def holding(self, name):
        return holding_of(self.replicas[name], 0, 1, self.replicas[name])

    def ask(self, name, demand, wanted=None, target=None, **fields):
        member, claim = Member(name, name), Claim(wanted or demand, demand, timing=TIMING, **fields)
        self.ledger.claim(member, Terms(PRIORITIES[name]), target or name, self.holding(name), claim, self.now_s)
        return self.ledger.grant(member, self.now_s)

    def run(self, ticks, **claims):
        """Each claim is (demand, wanted). Returns the last grants."""
        for _ in range(ticks):
            self.now_s += TIMING.tick_s
            grants = {}
            for name, claim in claims.items():
                grants[name] = self.ask(name, *claim)
                assert self.ledger.reserve(Member(name, name), grants[name].replicas)
                self.replicas[name] = grants[name].replicas
        return grants


def test_nobody_grows_or_is_cut_until_all_have_claimed():
    pool = Pool(4, high=1, low=5)
    grant = pool.ask("high", 3)
    assert (grant.replicas, grant.cut) == (1, Cut.AWAITING_CLAIMS)
    assert not pool.ledger.reserve(Member("high", "high"), 2)
    assert pool.ask("low", 5).replicas == 1


def test_a_member_that_stays_silent_keeps_what_it_was_known_to_hold():
    pool = Pool(6, high=1, low=4)
    pool.now_s = 100
    pool.ask("high", 5)
    pool.ledger.freeze_silent(50, 100)
    assert pool.ask("high", 5).replicas == 2
    assert pool.ledger.accounts[Member("low", "low")].grant.cut is Cut.OVERDRAWN


def test_two_members_cannot_spend_the_same_free_gpus():
    pool = Pool(4, high=1, low=1)
    pool.ask("high", 1)
    assert pool.ask("low", 3).replicas == 3
    assert pool.ask("high", 3).replicas == 1, "one sample takes nothing that another has a claim on"
    pool.now_s += 30
    assert pool.ask("high", 3).replicas == 3
    assert pool.ledger.reserve(Member("high", "high"), 3)
    assert not pool.ledger.reserve(Member("low", "low"), 3)


def test_a_target_with_two_policies_is_charged_once():
    pool = Pool(4, high=3, low=3)
    pool.ask("high", 3, target="same", is_frozen=True)
    assert pool.ask("low", 9, target="same").replicas == 4


def test_one_high_sample_cuts_nobody():
    pool = Pool(6, high=2, low=4)
    for _ in range(5):
        pool.run(3, high=(2,), low=(4,))
        pool.run(1, high=(5,), low=(4,))
        assert pool.replicas == {"high": 2, "low": 4}
    pool.run(3, high=(5,), low=(4,))
    assert pool.replicas == {"high": 5, "low": 1}


def test_gpus_won_for_demand_stay_for_two_lead_times_after_it():
    pool = Pool(6, high=4, low=2)
    for _ in range(3):
        pool.run(1, high=(4, 4), low=(4,))
        grants = pool.run(38, high=(2, 4), low=(4,))
        assert (pool.replicas, grants["low"].cut) == ({"high": 4, "low": 2}, Cut.DEMAND)
    grants = pool.run(4, high=(2, 4), low=(4,))
    assert (pool.replicas, grants["high"].cut) == ({"high": 2, "low": 4}, Cut.HEADROOM)


def test_headroom_takes_a_lower_prioritys_only_once_it_has_been_wanted_for_a_while():
    pool = Pool(6, high=2, low=4)
    pool.run(1, high=(2, 2), low=(1, 4))
    pool.run(4, high=(2, 4), low=(1, 4))
    assert pool.replicas == {"high": 2, "low": 4}
    pool.run(3, high=(2, 4), low=(1, 4))
    assert pool.replicas == {"high": 4, "low": 2}


def test_a_cut_is_still_reported_while_the_claim_wavers_and_not_for_ever():
    pool = Pool(3, low=3)
    assert {pool.run(1, low=(2, 3 + tick % 2))["low"].cut for tick in range(1, 30)} == {Cut.HEADROOM}
    assert pool.run(10, low=(2, 3))["low"].was_limited
    grant = pool.run(12, low=(2, 3))["low"]
    assert (grant.cut, grant.was_limited) == (None, False)


def test_a_large_budget_allocates_seldom_and_still_reserves_from_the_latest_claims(monkeypatch):
    allocations = []
    monkeypatch.setattr("warmline.budget.ledger.allocate", lambda *given: allocations.append(1) or allocate(*given))
    ledger, members = Ledger("large", 301), [Member("ml", f"{number:03}") for number in range(300)]

    def ask(member, wanted, held_gpus, now_s):
        ledger.claim(member, Terms(), member, holding_of(1, 0, 1, held_gpus), Claim(wanted, 1, timing=TIMING), now_s)
        return ledger.grant(member, now_s)

    for member in members:
        ledger.expect(member, Terms(), member, holding_of(1, 0, 1, 1), 0.0)
    for now_s in (0.0, 15.0):
        grants = [ask(member, 3, 1, now_s) for member in members]
    assert [grant.replicas for grant in grants[:2]] == [2, 1]
    allocations.clear()
    for number, member in enumerate(members):
        ask(member, 4, 1, 30 + number / 100)
    assert 0 < len(allocations) <= 10

    ask(members[1], 4, 1, 51.0)
    ask(members[1], 4, 2, 51.1)
    assert ask(members[0], 4, 1, 51.2).replicas == 2
    assert not ledger.reserve(members[0], 2), "a surge pod has taken the last GPU"


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(list(PRIORITIES)), st.integers(1, 9), st.booleans()), max_size=60))
def test_no_order_of_claims_and_late_writes_exceeds_the_budget(steps):
    pool, unwritten = Pool(10, high=1, low=1, peer=1), {}
    for name, demand, is_late in steps:
        pool.now_s += 10
        if name not in unwritten:
            unwritten[name] = pool.ask(name, demand).replicas
            if is_late:
                continue
        replicas = unwritten.pop(name)
        if pool.ledger.reserve(Member(name, name), replicas):
            pool.replicas[name] = replicas
        assert sum(pool.replicas.values()) <= 10
