from warmline.agent.activity import ActivityMean


def test_the_mean_covers_the_window_and_no_more():
    mean = ActivityMean(window_s=4)
    assert [mean.add(at_s, ratio, "a") for at_s, ratio in enumerate([1, 0, 0.5, 0.5, 0])] == [1, 0.5, 0.5, 0.5, 0.25]
    assert mean.add(100, 0.75, "a") == 0.75


def test_the_mean_starts_afresh_for_another_holder():
    mean = ActivityMean(window_s=60)
    mean.add(0, 1, "a")
    assert mean.add(1, 0, "b") == 0
