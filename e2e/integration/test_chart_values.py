"""What real Helm makes of the chart's values, with no cluster."""

import json
import re
import sys
from pathlib import Path

import pytest
import yaml

from e2e.testbed.process import run
from e2e.testbed.tools import tool

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/warmline"
MINIMAL, FULL = CHART / "ci/minimal-values.yaml", CHART / "ci/full-values.yaml"
HTTPS = "prometheus.url=https://prometheus.example.com"


def template(*settings, values=MINIMAL):
    options = [f"--set={setting}" for setting in settings]
    return run([tool("helm"), "template", "warmline", CHART, "--values", values, *options], check=False)


def render(*settings, values=MINIMAL):
    result = template(*settings, values=values)
    assert result.returncode == 0, result.stderr
    return {document["kind"]: document for document in yaml.safe_load_all(result.stdout) if document}


def operator_pod(objects):
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    return pod, pod["containers"][0]


def environment(container):
    return {variable["name"].removeprefix("WARMLINE_"): variable["value"] for variable in container["env"]}


def origin(pod, container, setting):
    """The kind, name and key of what is mounted at the path that a setting gives."""
    path = Path(environment(container)[setting])
    [mount] = [mount for mount in container["volumeMounts"] if Path(mount["mountPath"]) == path.parent]
    [volume] = [volume for volume in pod["volumes"] if volume["name"] == mount["name"]]
    [found] = [
        (kind, reference["name"], item["key"])
        for source in volume["projected"]["sources"]
        for kind, reference in source.items()
        for item in reference["items"]
        if item["path"] == path.name
    ]
    return found


@pytest.mark.parametrize("values", [MINIMAL, FULL], ids=lambda path: path.name)
def test_lint(values):
    result = run([tool("helm"), "lint", "--strict", CHART, "--values", values], check=False)
    assert result.returncode == 0, result.stdout


def test_the_defaults():
    objects = render()
    _, container = operator_pod(objects)
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]

    assert "ServiceMonitor" not in objects
    assert (objects["Deployment"]["spec"]["replicas"], objects["Deployment"]["spec"]["strategy"]["type"]) == (
        1,
        "Recreate",
    )
    assert (container["image"], container["args"]) == (f"registry.example.com/warmline:{version}", ["run"])
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert environment(container) == {
        "PROMETHEUS_URL": "http://prometheus.monitoring.svc:9090",
        "PROMETHEUS_TIMEOUT": "10s",
        "NAMESPACE_LABEL": "namespace",
        "POD_LABEL": "pod",
        "TICK": "15s",
        "LOG_FORMAT": "text",
        "LOG_LEVEL": "info",
    }


def test_values_reach_the_pod():
    pod, container = operator_pod(render(values=FULL))
    values = yaml.safe_load(FULL.read_text())
    settings = environment(container)

    assert container["image"] == "{repository}@{digest}".format(**values["image"])
    assert container["args"] == ["run", "--namespace=vision", "--namespace=speech"]
    assert json.loads(settings["PROMETHEUS_HEADERS"]) == {"X-Scope-OrgID": "inference"}
    assert json.loads(settings["PROMETHEUS_MATCHERS"]) == {"cluster": "eu-1"}
    assert (settings["GPU_NAMESPACE_LABEL"], settings["GPU_POD_LABEL"]) == ("pod_namespace", "pod_name")
    assert (settings["PROMETHEUS_USERNAME"], settings["TICK"], settings["TZ"]) == ("warmline", "10s", "UTC")
    for name in ("imagePullSecrets", "nodeSelector", "tolerations", "affinity", "priorityClassName"):
        assert pod[name] == values[name]


def test_each_credential_is_mounted_where_its_setting_points():
    pod = operator_pod(render(values=FULL))
    assert origin(*pod, "PROMETHEUS_PASSWORD_FILE") == ("secret", "mimir", "secret")
    assert origin(*pod, "PROMETHEUS_CA_FILE") == ("configMap", "company-ca", "ca.crt")
    assert origin(*pod, "PROMETHEUS_CERT_FILE") == ("secret", "warmline-client", "tls.crt")
    assert origin(*pod, "PROMETHEUS_KEY_FILE") == ("secret", "warmline-client", "tls.key")

    pod = operator_pod(render(HTTPS, "prometheus.bearerToken.secret.name=reader", "prometheus.tls.caSecret.name=ca"))
    assert origin(*pod, "PROMETHEUS_BEARER_TOKEN_FILE") == ("secret", "reader", "token")
    assert origin(*pod, "PROMETHEUS_CA_FILE") == ("secret", "ca", "ca.crt")


def test_the_service_accounts_token_can_be_the_bearer_token():
    _, container = operator_pod(render(HTTPS, "prometheus.bearerToken.fromServiceAccount=true"))
    assert (
        environment(container)["PROMETHEUS_BEARER_TOKEN_FILE"] == "/var/run/secrets/kubernetes.io/serviceaccount/token"
    )


def test_a_dollar_sign_is_kept_from_the_kubelet():
    _, container = operator_pod(render("prometheus.matchers.cluster=$(HOME)"))
    assert json.loads(environment(container)["PROMETHEUS_MATCHERS"]) == {"cluster": "$$(HOME)"}


def test_the_service_monitor_reaches_the_operator_and_keeps_its_labels():
    objects = render(values=FULL)
    monitor, service = objects["ServiceMonitor"], objects["Service"]
    [endpoint], [port] = monitor["spec"]["endpoints"], service["spec"]["ports"]

    assert monitor["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert (
        service["spec"]["selector"].items() <= objects["Deployment"]["spec"]["template"]["metadata"]["labels"].items()
    )
    assert (endpoint["port"], endpoint["honorLabels"]) == (port["name"], True)


def test_the_charts_crd_is_the_one_in_crds():
    [path] = (ROOT / "crds").iterdir()
    assert render()["CustomResourceDefinition"]["spec"] == yaml.safe_load(path.read_text())["spec"]


def test_the_crd_roles_and_account_can_be_left_to_others():
    objects = render("crds.install=false", "rbac.create=false", "serviceAccount.create=false,serviceAccount.name=mine")
    assert set(objects) == {"Deployment", "Service"}
    assert operator_pod(objects)[0]["serviceAccountName"] == "mine"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("image.repository=,prometheus.url=", r"image.repository is required.*\n.*prometheus.url is required"),
        ("image.repository=example.com:5000/warmline:v1", "image.repository must not hold a tag"),
        ("image.digest=abc", "image/digest"),
        ("prometheus.url=prometheus:9090", "prometheus.url must start with http"),
        ("prometheus.url=https://me:secret@example.com", "prometheus.url must not hold credentials"),
        ("prometheus.headers.authorization=Bearer x", "prometheus.headers must not hold credentials"),
        ("prometheus.basicAuth.username=me", "set both prometheus.basicAuth.username and"),
        ("prometheus.bearerToken.secret.name=a,prometheus.basicAuth.username=me", "at most one of prometheus.bearer"),
        (f"{HTTPS},prometheus.tls.caSecret.name=a,prometheus.tls.caConfigMap.name=b", "at most one of prometheus.tls"),
        ("prometheus.tls.clientCertSecret.name=a", "prometheus.tls needs .* https"),
        ("prometheus.bearerToken.fromServiceAccount=true", "fromServiceAccount needs .* https"),
        ("prometheus.seriesLabels.gpuPod=pod", "set both prometheus.seriesLabels.gpuNamespace and"),
        ("prometheus.matchers.my-label=a", "my-label"),
        ("serviceAccount.create=false", "serviceAccount.name is required"),
        (
            "rbac.extraScaleTargets[0].apiGroup=a.io,rbac.extraScaleTargets[0].resource=*",
            "extraScaleTargets/0/resource",
        ),
        (
            "rbac.create=false,rbac.extraScaleTargets[0].apiGroup=a.io,rbac.extraScaleTargets[0].resource=b",
            "rbac.extraScaleTargets has no effect",
        ),
        (r"podLabels.app\.kubernetes\.io/name=other", "podLabels must not set app.kubernetes.io/name"),
        ("tick=15", "/tick"),
        ("replicas=2", "'replicas' not allowed"),
        ("prometheus.tls.insecure=true", "'insecure' not allowed"),
    ],
)
def test_bad_values_stop_the_render_by_name(settings, words):
    result = template(settings)
    assert result.returncode == 1
    assert re.search(words, result.stderr), result.stderr


def test_every_value_is_documented():
    def names(prefix, values):
        for key, value in values.items():
            if key in {"image", "prometheus", "log", "crds", "rbac", "serviceAccount", "serviceMonitor"} or (
                prefix == "prometheus." and value and isinstance(value, dict)
            ):
                yield from names(f"{prefix}{key}.", value)
            else:
                yield f"{prefix}{key}"

    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/install.md").read_text()))
    assert set(names("", yaml.safe_load((CHART / "values.yaml").read_text()))) - documented == set()


def test_the_chart_and_the_install_page_know_each_of_the_operators_variables():
    read = set(
        re.findall(
            r"WARMLINE_(\w+)",
            run([Path(sys.executable).with_name("warmline"), "run", "--help"], env={"COLUMNS": "300"}).stdout,
        )
    )
    rendered = [render(values=FULL), render(HTTPS, "prometheus.bearerToken.fromServiceAccount=true")]
    passed = {name for objects in rendered for name in environment(operator_pod(objects)[1])}

    assert (passed - read, read - passed) == ({"TZ"}, {"LISTEN"})
    assert set(re.findall(r"WARMLINE_(\w+)", (ROOT / "docs/install.md").read_text())) == read
