import base64
import json
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.controller.rig import NoHistory
from tests.core.builders import Story, policy
from tests.core.plain_fleet import Model, PlainFleet
from tests.core.test_any_input import phases, play, policies, seeded
from tests.core.test_zero import asleep
from warmline.api.duration import format_duration
from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.api.status import SavedState
from warmline.controller.learning.state import Learning
from warmline.controller.policy import read_policy
from warmline.core.decide import State, conclude, decide
from warmline.core.latency import Times
from warmline.core.memory import remember, resume
from warmline.core.observation import Observation
from warmline.saved.codec import VERSION, Content, pack, subject_of, unpack
from warmline.saved.schema import Document

# Stored policies, one for each version of the saved state. They are never edited.
FIXTURES = sorted((Path(__file__).parent / "saved").glob("*.yaml"))


@pytest.fixture(scope="module")
def lived():
    fleet = PlainFleet(Model(), 4, summaries=True)
    fleet.run(900, 40)
    fleet.run(900, 90)
    fleet.run(120, 20)
    return fleet


def save(spec, state):
    return pack(Content(subject_of(spec), remember(state)))


def restart(fleet, saved, spec=None):
    learning = Learning(spec or fleet.spec, saved, fleet.observation.pods, NoHistory())
    decision, state = conclude(learning.propose(spec or fleet.spec, fleet.observation, fleet.now_s), None)
    learning.keep(state)
    return learning, decision, learning.findings[ConditionType.STATE_RESTORED][:2]


def has_only_one_tick(learning):
    return learning.state.attainment[0].total.requests < 400 and learning.state.learner.evidence.requests < 400


def test_a_restart_knows_at_once_what_was_learned_and_holds_its_scale_down(lived):
    before = lived.decisions[-1]
    learning, after, restored = restart(lived, save(lived.spec, lived.state))
    assert restored == ("True", "Restored")
    assert after.capacity.source == "Learned"
    assert after.capacity.likely_items_per_s == pytest.approx(before.capacity.likely_items_per_s, rel=0.02)
    assert after.attainment.share == pytest.approx(before.attainment.share, abs=0.002)
    assert learning.state.starts.starts == lived.state.starts.starts
    assert learning.state.burstiness == lived.state.burstiness
    assert after.need.enough < after.current_replicas == after.desired_replicas


def test_a_standby_that_takes_over_holds_its_scale_downs_for_a_lead_time():
    story = Story(8)
    learning = Learning(story.spec, None, [], NoHistory())
    while story.run(1, 10)[0].desired_replicas == 8:
        learning.keep(story.state)
    learning.take_over(None, [])
    story.replicas, story.state, story.now_s = 8, learning.state, story.now_s - 15
    assert {decision.desired_replicas for decision in story.run(9, 10)} == {8}


def test_what_was_learned_of_another_model_is_not_used(lived):
    other = policy(server={"type": "triton", "model": "other"})
    learning, _, restored = restart(lived, save(lived.spec, lived.state), other)
    assert restored == ("True", "NothingSaved") and has_only_one_tick(learning)


def test_a_mistyped_model_leaves_the_saved_state_in_place(lived):
    mistyped = policy(server={"type": "triton", "model": "detectr"})
    learning = Learning(mistyped, save(lived.spec, lived.state), [], NoHistory())
    assert learning.save(None) is None
    learning.keep(lived.state)
    assert unpack(learning.save(None)).subject == subject_of(mistyped)


def recoded(saved, change):
    text = change(zlib.decompress(base64.b64decode(saved.data)))
    return SavedState(version=VERSION, data=base64.b64encode(zlib.compress(text)).decode())


DAMAGE = {
    "cut short": lambda saved: SavedState(version=VERSION, data=saved.data[:-4]),
    "one letter changed": lambda saved: SavedState(version=VERSION, data=saved.data[:99] + "AAAA" + saved.data[103:]),
    "not base64": lambda _: SavedState(version=VERSION, data="\N{SNOWMAN}"),
    "empty": lambda _: SavedState(version=VERSION, data=""),
    "no such version": lambda saved: SavedState(version=0, data=saved.data),
    "a field missing": lambda saved: recoded(saved, lambda text: text.replace(b'"evidence"', b'"other"')),
    "NaN": lambda saved: recoded(saved, lambda text: text.replace(b'"target_s":1.6', b'"target_s":NaN')),
    "huge": lambda saved: recoded(saved, lambda text: text + b" " * 20_000_000),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_state_is_set_aside(lived, damage):
    damaged = DAMAGE[damage](save(lived.spec, lived.state))
    learning, _, restored = restart(lived, damaged)
    assert (restored, learning.set_aside) == (("False", "Damaged"), damaged) and has_only_one_tick(learning)


def test_state_that_reads_but_cannot_be_used_is_set_aside_too(lived):
    learner = lived.state.learner
    levels = tuple(replace(each, times={"latency": Times(9.0, (), (1.0,), False)}) for each in learner.evidence.levels)
    state = replace(lived.state, learner=replace(learner, evidence=replace(learner.evidence, levels=levels)))
    learning, decision, restored = restart(lived, save(lived.spec, state))
    assert (restored, decision.desired_replicas) == (("False", "Damaged"), decision.current_replicas)
    assert unpack(learning.set_aside).memory.evidence.levels == levels


def test_newer_state_is_set_aside_unread(lived):
    newer = SavedState(version=VERSION + 1, data=save(lived.spec, lived.state).data)
    learning, _, restored = restart(lived, newer)
    assert (restored, learning.set_aside) == (("False", "NewerVersion"), newer) and has_only_one_tick(learning)


def test_there_is_a_fixture_of_each_version():
    versions = [yaml.safe_load(path.read_text())["status"]["savedState"]["version"] for path in FIXTURES]
    assert sorted(set(versions)) == list(range(1, VERSION + 1))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)
def test_what_was_stored_opens_whole(path):
    stored = read_policy(yaml.safe_load(path.read_text()))
    assert isinstance(stored.spec, Spec)
    content = unpack(stored.status.saved_state)
    assert content.subject == subject_of(stored.spec)
    # With no pod to learn from, all of this comes from what was stored.
    status, at_s = stored.status, content.memory.starts_until_s
    decision, state = decide(stored.spec, resume(State(), content.memory, ()), Observation(4, (), 15), at_s)
    assert decision.capacity.likely_items_per_s == pytest.approx(status.capacity.items_per_second, rel=0.06)
    assert decision.capacity.source == status.capacity.source
    assert 100 * decision.attainment.share == pytest.approx(status.slo.attainment_percent, abs=0.001)
    assert format_duration(decision.cold_start.duration_s) == status.cold_start.duration
    assert len(content.memory.starts) >= status.cold_start.samples > 0
    assert unpack(save(stored.spec, state)).memory == remember(state)
    if stored.status.saved_state.version == VERSION:
        # A field that was renamed, dropped or added without a new version shows here.
        written = json.loads(zlib.decompress(base64.b64decode(stored.status.saved_state.data)))
        assert Document.model_validate(content).model_dump(mode="json") == written


@seeded(60)
@given(policies, st.lists(phases, min_size=1, max_size=5))
def test_any_state_fits_and_survives_a_save_and_a_load_unchanged(spec, script):
    for _, state, _ in list(play(spec, script))[::-5]:
        assert unpack(save(spec, state)).memory == remember(state)


@pytest.mark.parametrize("model", ["detector", "other"])
def test_a_target_that_was_asleep_is_not_taken_for_one_that_someone_set_to_zero(model):
    story = asleep()
    story.observation = Observation(0, (), 15)
    raised = policy(minWarmReplicas=2, server={"type": "triton", "model": model})
    assert restart(story, save(story.spec, story.state), raised)[1].desired_replicas == 2
    assert restart(story, None, raised)[1].desired_replicas == 0


def test_a_backup_that_is_patched_in_later_is_not_overwritten_and_replaces_what_was_learned(lived):
    backup, pods = save(lived.spec, lived.state), lived.observation.pods
    learning, _, _ = restart(lived, None)
    own = learning.save(None)
    learning.restore_backup(own, pods)
    assert has_only_one_tick(learning) and learning.save(backup) is None
    learning.restore_backup(backup, pods)
    assert unpack(learning.save(backup)).memory.evidence == unpack(backup).memory.evidence
    assert learning.findings[ConditionType.STATE_RESTORED].reason == "Restored"


def test_a_backup_from_a_busy_hour_leaves_a_sleeping_target_able_to_wake(lived):
    story = asleep()
    learning = Learning(story.spec, save(story.spec, story.state), (), NoHistory())
    learning.restore_backup(save(story.spec, lived.state), ())
    assert learning.state.limits.sleep.asleep_at_s == story.state.limits.sleep.asleep_at_s is not None
