import pytest

from warmline.agent.holders import Holder, device_ids, find_holders
from warmline.agent.pod_resources import Grant
from warmline.agent.readings import Identity, MigDevice

GPU = Identity(index=1, uuid="GPU-abc", minor=3)
# The last two are compute instances of one GPU instance.
NAMES = device_ids(GPU, [MigDevice(0, "MIG-x", 7, 0), MigDevice(1, "MIG-y", 2, 0), MigDevice(2, "MIG-z", 2, 1)])


def holders(**pods):
    return find_holders(NAMES, [Grant(each, "shop", pod, "server") for pod, ids in pods.items() for each in ids])


@pytest.mark.parametrize(
    ("device_id", "gpu_instance", "shared"),
    [
        ("GPU-abc", None, False),
        ("GPU-abc::12", None, True),
        ("1", None, False),
        ("1::0", None, True),
        ("nvidia3", None, False),
        ("nvidia3/vgpu4", None, True),
        ("MIG-x", 7, False),
        ("MIG-x::1", 7, True),
        ("1:0", 7, False),
        ("MIG-GPU-abc/2/1", 2, False),
        ("nvidia3/gi7", 7, False),
        ("nvidia3/gi7/vgpu0", 7, True),
    ],
)
def test_an_id_names_a_gpu_or_an_instance(device_id, gpu_instance, shared):
    assert holders(a=[device_id]) == {gpu_instance: {Holder("shop", "a", "server", shared)}}


@pytest.mark.parametrize("device_id", ["GPU-ab", "GPU-abc-1", "3", "nvidia1", "nvidia3/gi0", "1:7", "::1", ""])
def test_other_ids_match_nothing(device_id):
    assert holders(a=[device_id]) == {}


def test_a_gpu_instance_is_shared_once_two_pods_hold_parts_of_it():
    assert holders(a=["MIG-y", "MIG-z"]) == {2: {Holder("shop", "a", "server", False)}}
    assert holders(a=["MIG-y"], b=["MIG-z"]) == {2: {Holder("shop", pod, "server", True) for pod in "ab"}}
