"""The vLLM examples agree with each other. test_examples.py has a real API server accept them."""

from e2e.integration.test_examples import load


def test_the_vllm_workload_drains_and_is_its_policys_target():
    workload, policy = load("vllm-deployment.yaml"), load("policy-vllm.yaml")["spec"]
    pod = workload["spec"]["template"]["spec"]
    [vllm] = pod["containers"]
    flags = dict(flag.split("=", 1) for flag in vllm["args"])
    pause_s, drain_s = int(vllm["lifecycle"]["preStop"]["exec"]["command"][1]), int(flags["--shutdown-timeout"])

    assert "replicas" not in workload["spec"]
    assert pod["terminationGracePeriodSeconds"] > pause_s + drain_s > pause_s
    assert policy["scaleTargetRef"]["name"] == workload["metadata"]["name"]
    assert policy["server"]["model"] == flags["--served-model-name"]
