from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.builders import policy
from warmline.controller.index import Index
from warmline.kube.client import Workload
from warmline.kube.selector import parse_selector

labels = st.dictionaries(st.sampled_from(["app", "tier"]), st.sampled_from(["a", "b"]))
events = st.tuples(st.sampled_from(["ml", "other"]), st.sampled_from("1234"), st.none() | labels)
selectors = st.sampled_from(["app=a", "app=a,tier=b", "app in (a,b)", "app!=a", "tier", "app=b,!tier"])


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(events, max_size=20), selectors.map(parse_selector))
def test_a_selector_finds_just_its_namespaces_matching_pods_as_they_come_change_and_go(script, selector):
    index, latest = Index(), {}
    for namespace, uid, labels in script:
        metadata = {"namespace": namespace, "uid": uid, "name": uid, "creationTimestamp": "2026-01-01T00:00:00Z"}
        index.on_pod({"metadata": metadata | {"labels": labels}, "spec": {"containers": [{}]}}, deleted=labels is None)
        latest[namespace, uid] = labels
    expected = {uid for (at, uid), own in latest.items() if at == "ml" and own is not None and selector.matches(own)}
    assert sorted(record.pod.uid for record in index.pods("ml", selector)) == sorted(expected)


def test_the_oldest_active_policy_has_the_target():
    index = Index()

    def apply(name, year, deleted=False, **fields):
        metadata = {"namespace": "ml", "name": name, "uid": name, "generation": 1, "creationTimestamp": str(year)}
        index.on_policy({"metadata": metadata, "spec": policy(**fields).model_dump(mode="json")}, deleted=deleted)
        oldest = index.oldest_claimant(("ml", Workload("apps", "Deployment", "detector")))
        return oldest and oldest.ref.name

    assert apply("younger", 2027) == "younger"
    assert apply("older", 2026) == "older"
    assert apply("older", 2026, mode="Shadow") == "younger"
    assert apply("younger", 2027, deleted=True) is None
