from tests.core.builders import Story, load, pod

WEDGED = {"requests": 0, "items": 0, "batches": 0, "pending": 50}


def test_a_scale_down_lists_the_ready_pods_least_useful_first():
    story = Story(8)
    decisions = []
    while story.replicas == 8:
        end_s = story.now_s + 15
        loads = {
            "busiest": load(5, end_s, pending=4),
            "busy": load(5, end_s, pending=2),
            "idle": load(0.1, end_s, pending=9),
            "slow": load(5, end_s, mean_compute_s=1.2, pending=9),
            "calm": load(5, end_s),
            "wedged": load(5, end_s, **WEDGED),
            "calmest": load(4, end_s),
        }
        decisions.append(story.see([*(pod(*each) for each in loads.items()), pod("starting", ready=False)]))
    assert decisions[-1].removal_order == ("wedged", "slow", "idle", "calmest", "calm", "busy", "busiest")
    assert {decision.removal_order for decision in decisions[:-1]} == {()}
