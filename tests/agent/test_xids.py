from warmline.agent.xids import Xid, latest_xid, with_xid


def code_at(now_s, *events, gpu_instance=None):
    xids = {}
    for instance, code, at_s in events:
        xids = with_xid(xids, instance, Xid(code, at_s))
    latest = latest_xid(xids, gpu_instance, now_s)
    return latest and latest.code


def test_an_xid_is_kept_for_an_hour():
    assert [code_at(now_s, (None, 79, 100)) for now_s in (100, 3699, 3700)] == [79, 79, None]


def test_a_later_xid_replaces_an_earlier():
    assert code_at(30, (None, 13, 10), (None, 31, 20)) == 31
    assert code_at(30, (None, 48, 10), (None, 79, 20)) == 79


def test_a_programs_fault_does_not_hide_the_hardwares_within_the_hour():
    assert code_at(30, (None, 48, 10), (None, 45, 20)) == 48
    assert code_at(30, (None, 48, 10), (1, 45, 20), gpu_instance=1) == 48
    assert code_at(4000, (None, 48, 10), (None, 45, 3900)) == 45


def test_an_instances_xid_is_its_alone():
    assert [code_at(30, (1, 94, 10), gpu_instance=instance) for instance in (1, 2, None)] == [94, None, None]
