from warmline.core.observation import PodStart
from warmline.kube.pods import read_pod


def at(second):
    return f"1970-01-01T00:00:{second:02}Z"


def body(metadata=(), image="triton:1", **status):
    return {
        "metadata": {"uid": "u", "name": "p", "creationTimestamp": at(1)} | dict(metadata),
        "spec": {"containers": [{"image": image}]},
        "status": status,
    }


def condition(kind, second, status="True"):
    return {"type": kind, "status": status, "lastTransitionTime": at(second)}


def running(second, restarts=0):
    return {"state": {"running": {"startedAt": at(second)}}, "restartCount": restarts}


def test_a_ready_pod_has_all_of_its_marks():
    pod = body(
        conditions=[condition("Ready", 40), condition("PodScheduled", 3)], containerStatuses=[running(9), running(12)]
    )
    assert read_pod(pod).pod.start == PodStart(1, 3, 12, 40)


def test_a_pod_that_waits_has_only_the_marks_that_it_has_reached():
    assert read_pod(body(conditions=[condition("PodScheduled", 2, "False")])).pod.start == PodStart(1)
    pulling = body(
        conditions=[condition("PodScheduled", 3)], containerStatuses=[running(9, 1), {"state": {"waiting": {}}}]
    )
    assert read_pod(pulling).pod.start == PodStart(1, 3, restarted=True)


def test_a_terminating_or_finished_pod_is_gone_although_it_may_report_ready():
    assert read_pod(body({"deletionTimestamp": at(50)}, conditions=[condition("Ready", 40)])) is None
    assert read_pod(body(phase="Failed")) is None


def test_the_template_is_the_controllers_hash_or_else_what_the_pod_runs():
    assert read_pod(body({"labels": {"pod-template-hash": "abc"}})).pod.template == "abc"
    assert (
        read_pod(body()).pod.template
        == read_pod(body({"name": "q"})).pod.template
        != read_pod(body(image="triton:2")).pod.template
    )
