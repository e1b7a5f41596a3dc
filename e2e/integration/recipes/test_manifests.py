"""The recipes' YAML, as far as it can be tried without the projects that it is for."""

import json

import pytest
import yaml

from e2e.integration.recipes.pages import DOCS, ROOT, blocks, yaml_with
from e2e.testbed.process import run
from e2e.testbed.tools import tool

WORKLOAD = next(yaml.safe_load_all((ROOT / "examples/triton-deployment.yaml").read_text()))


def render(values):
    command = [tool("helm"), "template", "warmline", ROOT / "charts/warmline", "--namespace=warmline", "--values=-"]
    return run(command, stdin=json.dumps(values)).stdout


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("install.md", "kube-prometheus-stack"),
        ("install.md", "Argo CD and Flux"),
        ("moving-from-keda.md", "What has been tested"),
        ("policies.md", "gRPC load balancing"),
        ("servers.md", "NVIDIA NIM"),
        ("budgets.md", "Node autoscalers"),
    ],
)
def test_a_recipe_says_what_has_been_run_and_its_yaml_reads(page, heading):
    section = (DOCS / page).read_text().partition(f"## {heading}\n")[2].partition("\n##")[0]
    assert "**What has been run:**" in section
    assert all(isinstance(yaml.safe_load(block), dict | list) for block in blocks(page, "yaml"))


@pytest.mark.parametrize(("page", "kind"), [("policies.md", "Service"), ("budgets.md", "PodDisruptionBudget")])
def test_a_manifest_is_accepted_and_selects_the_example_workload(server, page, kind):
    manifest = yaml_with(page, f"kind: {kind}\n")
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    server.kubectl("apply", *options, "--filename=-", stdin=json.dumps(manifest))
    selector = manifest["spec"]["selector"]
    assert selector.get("matchLabels", selector) == WORKLOAD["spec"]["template"]["metadata"]["labels"]


def test_both_gitops_tools_get_a_chart_that_applies_and_never_drifts(server):
    argo = yaml_with("install.md", "kind: Application\n")["spec"]["source"]["helm"]["valuesObject"]
    flux = yaml_with("install.md", "kind: HelmRelease\n")["spec"]["values"]
    server.kubectl("create", "namespace", "warmline")

    def apply(values):
        applied = server.kubectl("apply", "-n", "warmline", "--filename=-", "--output=json", stdin=render(values))
        return {(each["kind"], each["metadata"]["name"]): each for each in json.loads(applied.stdout)["items"]}

    first, second = apply(argo), apply(flux)
    assert ("Deployment", "warmline") in first
    for objects in (first, second):
        for each in objects.values():
            # The API server fills in a CRD's status by itself.
            each.pop("status", None)
            each["metadata"].pop("resourceVersion")
            each["metadata"].pop("managedFields", None)
    assert second == first


def test_the_flux_patch_takes_replicas_out(server, tmp_path):
    [renderer] = yaml_with("install.md", "postRenderers")["spec"]["postRenderers"]
    (tmp_path / "workload.yaml").write_text(json.dumps(WORKLOAD | {"spec": WORKLOAD["spec"] | {"replicas": 2}}))
    (tmp_path / "kustomization.yaml").write_text(json.dumps({"resources": ["workload.yaml"], **renderer["kustomize"]}))
    assert yaml.safe_load(server.kubectl("kustomize", tmp_path).stdout) == WORKLOAD


def test_the_stack_would_select_all_that_the_recipe_makes():
    page = "install.md"
    objects = [each for each in yaml.safe_load_all(render(yaml_with(page, "# Warmline's values"))) if each]
    objects += yaml.safe_load_all((ROOT / "examples/podmonitor.yaml").read_text())
    labels = [(each["kind"], each["metadata"]["labels"]) for each in objects if "coreos" in each["apiVersion"]]
    labels.append(("DCGM", yaml_with(page, "dcgmExporter")["dcgmExporter"]["serviceMonitor"]["additionalLabels"]))

    assert {kind for kind, _ in labels} == {"ServiceMonitor", "PodMonitor", "PrometheusRule", "DCGM"}
    assert {each.get("release") for _, each in labels} == {"kube-prometheus-stack"}
    assert [each["kind"] for each in objects if "grafana_dashboard" in each["metadata"]["labels"]] == ["ConfigMap"]
