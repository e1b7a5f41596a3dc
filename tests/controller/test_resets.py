import pytest

from warmline.controller.target.resets import Resets

OLD, NEW = {"old"}, {"old", "new"}


def undo(resets, now_s, to, templates=OLD):
    resets.note_write(8, OLD)
    resets.note_count(8, OLD, now_s)
    resets.note_count(to, templates, now_s)
    return resets.why_paused(now_s) is not None


@pytest.mark.parametrize(
    ("undoings", "is_fight"),
    [
        pytest.param([(0, 2)], False, id="once by hand"),
        pytest.param([(0, 2), (600, 5)], False, id="twice by hand"),
        pytest.param([(0, 2), (600, 2)], True, id="a manifest"),
        pytest.param([(0, 2), (4000, 2)], False, id="an hour apart"),
        pytest.param([(0, 2), (60, 5), (120, 3)], True, id="another autoscaler"),
        pytest.param([(0, 0), (60, 0)], False, id="to zero"),
        pytest.param([(0, 2, NEW), (600, 2, NEW)], False, id="two releases"),
    ],
)
def test_a_fight_is_told_from_a_person_and_from_a_release(undoings, is_fight):
    resets = Resets()
    assert [undo(resets, *undoing) for undoing in undoings] == [False] * (len(undoings) - 1) + [is_fight]


def test_changes_that_undo_no_write_of_ours_are_no_fight():
    resets = Resets()
    for now_s, count in enumerate([2, 8, 2, 8, 2]):
        resets.note_count(count, OLD, now_s)
    assert resets.why_paused(5) is None


def test_against_a_tool_that_always_resets_the_tries_get_ever_rarer():
    resets, tries_s = Resets(), []
    for now_s in range(0, 86_400, 15):
        if resets.why_paused(now_s) is None:
            tries_s.append(now_s)
            undo(resets, now_s, 2)
    assert [at_s // 60 for at_s in tries_s] == [0, 0, 30, 90, 210, 450, 930]
