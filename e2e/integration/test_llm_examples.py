"""The vLLM examples agree with each other. test_examples.py has a real API server accept them."""

import re

from e2e.integration.test_examples import EXAMPLES, documents, load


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


def test_both_ways_to_scrape_find_the_vllm_workload():
    template = load("vllm-deployment.yaml")["spec"]["template"]
    labels, [port] = template["metadata"]["labels"], template["spec"]["containers"][0]["ports"]
    monitor = documents(EXAMPLES / "podmonitor.yaml")[1]["spec"]
    keep = load("prometheus-scrape-job.yaml")["scrape_configs"][0]["relabel_configs"][0]

    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    assert [endpoint["port"] for endpoint in monitor["podMetricsEndpoints"]] == [port["name"]]
    assert re.fullmatch(keep["regex"], f"{labels['app.kubernetes.io/name']};{port['name']}")
