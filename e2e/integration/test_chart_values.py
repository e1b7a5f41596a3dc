"""What real Helm makes of the chart's values, with no cluster."""

import json
import re
import sys
from pathlib import Path

import pytest
import yaml

from e2e.testbed.process import run
from e2e.testbed.tools import tool
from warmline.api.base import GROUP

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/warmline"
MINIMAL, FULL = (CHART / f"ci/{name}-values.yaml" for name in ("minimal", "full"))
HTTPS = "prometheus.url=https://prometheus.example.com"


def template(*settings, values=MINIMAL):
    options = [f"--set={setting}" for setting in settings]
    return run([tool("helm"), "template", "warmline", CHART, "-n", "operators", "-f", values, *options], check=False)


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


@pytest.mark.parametrize("values", sorted(CHART.glob("ci/*.yaml")), ids=lambda path: path.name)
def test_lint(values):
    result = run([tool("helm"), "lint", "--strict", CHART, "--values", values], check=False)
    assert result.returncode == 0, result.stdout


def test_the_defaults():
    objects = render()
    _, container = operator_pod(objects)
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]

    assert not {"ServiceMonitor", "NetworkPolicy"} & set(objects)
    assert objects["Deployment"]["spec"]["replicas"] == 2
    assert objects["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert (container["image"], container["args"]) == (f"registry.example.com/warmline:{version}", ["run"])
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert environment(container) == {
        "PROMETHEUS_URL": "http://prometheus.monitoring.svc:9090",
        "PROMETHEUS_TIMEOUT": "10s",
        "NAMESPACE_LABEL": "namespace",
        "POD_LABEL": "pod",
        "TICK": "15s",
        "LEASE": "operators/warmline",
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
    assert pod["topologySpreadConstraints"] == values["topologySpreadConstraints"]
    assert json.loads(settings["WAKE_SOURCES"]) == values["wakeSources"]
    assert settings["STEER_SCALE_DOWN"] == "true"


def test_one_replica_still_takes_the_lease_and_blocks_no_drain():
    objects = render("replicas=1")
    assert objects["Deployment"]["spec"]["replicas"] == 1
    assert "LEASE" in environment(operator_pod(objects)[1])
    assert objects["PodDisruptionBudget"]["spec"]["maxUnavailable"] == 1


def test_spread_budget_and_network_policy_select_the_operators_pods():
    objects = render("networkPolicy.enabled=true")
    [spread] = operator_pod(objects)[0]["topologySpreadConstraints"]
    assert spread["whenUnsatisfiable"] == "ScheduleAnyway"
    assert (
        objects["Deployment"]["spec"]["selector"]
        == spread["labelSelector"]
        == objects["PodDisruptionBudget"]["spec"]["selector"]
        == objects["NetworkPolicy"]["spec"]["podSelector"]
    )


@pytest.mark.parametrize(
    ("setting", "ports"),
    [
        ("prometheus.url=http://prometheus:9090/a:1", [9090]),
        ("prometheus.url=http://prometheus", [80]),
        ("prometheus.url=https://[2001:db8::1]/prometheus", [443]),
        ("networkPolicy.prometheus.ports={8080,8081}", [8080, 8081]),
    ],
)
def test_the_network_policy_opens_dns_the_api_server_and_prometheus(setting, ports):
    egress = render("networkPolicy.enabled=true", setting)["NetworkPolicy"]["spec"]["egress"]
    assert [[port["port"] for port in rule["ports"]] for rule in egress] == [[53, 53, 5353, 5353], [443, 6443], ports]


def test_the_network_policy_keeps_to_the_peers_that_are_named():
    objects, values = render(values=FULL), yaml.safe_load(FULL.read_text())["networkPolicy"]
    policy, [port] = objects["NetworkPolicy"]["spec"], operator_pod(objects)[1]["ports"]
    opened = [{"protocol": "TCP", "port": port["containerPort"]}]
    assert policy["ingress"] == [{"from": values["metricsFrom"], "ports": opened}]
    assert policy["egress"][1] == {"to": values["apiServer"]["to"], "ports": [{"protocol": "TCP", "port": 6443}]}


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


def test_the_charts_crd_and_user_roles_are_the_ones_in_crds():
    def user_roles(text):
        return {
            label: role["rules"]
            for role in yaml.safe_load_all(text)
            for label in role["metadata"]["labels"]
            if "aggregate-to" in label
        }

    def definitions(documents):
        return {each["metadata"]["name"]: each["spec"] for each in documents if each["kind"].startswith("Custom")}

    rendered = template().stdout
    files = [yaml.safe_load(path.read_text()) for path in ROOT.glob(f"crds/{GROUP}_*.yaml")]
    assert definitions(filter(None, yaml.safe_load_all(rendered))) == definitions(files) != {}
    in_crds = user_roles((ROOT / "crds/user-roles.yaml").read_text())
    assert (user_roles(rendered), len(in_crds)) == (in_crds, 3)
    ours = {
        name for rules in in_crds.values() for rule in rules for name in rule["resources"] if GROUP in rule["apiGroups"]
    }
    assert ours == {"inferenceautoscalers", "inferenceautoscalers/status"}


def test_the_crd_roles_and_account_can_be_left_to_others():
    objects = render("crds.install=false", "rbac.create=false", "serviceAccount.create=false,serviceAccount.name=mine")
    assert set(objects) == {"Deployment", "Service", "PodDisruptionBudget"}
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
        (
            "rbac.extraScaleTargets[0].apiGroup=,rbac.extraScaleTargets[0].resource=secrets",
            "secrets needs its apiGroup",
        ),
        (r"podLabels.app\.kubernetes\.io/name=other", "podLabels must not set app.kubernetes.io/name"),
        ("wakeSources.gateway.metric=requests_total", "wakeSources/gateway.*serviceLabel"),
        ("wakeSources.a.metric=sum(x),wakeSources.a.namespaceLabel=b,wakeSources.a.serviceLabel=c", "a/metric"),
        (r"commonLabels.app\.kubernetes\.io/name=other", "commonLabels must not set app.kubernetes.io/name"),
        ("extraArgs={--lease=a/b}", "extraArgs must not hold --lease:"),
        ("tick=15", "/tick"),
        ("replicas=-1", "/replicas"),
        ("replicaCount=2", "'replicaCount' not allowed"),
        ("extraEnv[0].name=WARMLINE_LEASE", "extraEnv must not set WARMLINE_LEASE"),
        ("extraEnv[0].name=WARMLINE_STEER_SCALE_DOWN", "use steerScaleDown"),
        ("networkPolicy.prometheus.ports={9090}", "until networkPolicy.enabled is true"),
        ("networkPolicy.enabled=true,networkPolicy.apiServer.ports=null", "networkPolicy/apiServer"),
        ("networkPolicy.enabled=true,networkPolicy.metricsFrom[0].namespace=a", "networkPolicy/metricsFrom/0"),
        ("prometheus.tls.insecure=true", "'insecure' not allowed"),
    ],
)
def test_bad_values_stop_the_render_by_name(settings, words):
    result = template(settings)
    assert result.returncode == 1
    assert re.search(words, result.stderr), result.stderr


@pytest.mark.parametrize("mark", ["/", "#", "?", "%"])
def test_a_password_in_the_address_is_refused_without_being_shown(mark):
    result = template("networkPolicy.enabled=true", f"prometheus.url=https://me:s3cret{mark}s3cret@example.com")
    assert "must not hold credentials" in result.stderr and "s3cret" not in result.stderr + result.stdout


def test_extras_reach_the_pod():
    pod, container = operator_pod(
        render(
            "extraArgs={--log-level=debug},extraEnvFrom[0].secretRef.name=more",
            "extraVolumes[0].name=token,extraVolumeMounts[0].name=token,extraContainers[0].name=signer",
        )
    )
    assert (container["args"], container["envFrom"]) == (
        ["run", "--log-level=debug"],
        [{"secretRef": {"name": "more"}}],
    )
    assert {"name": "token"} in pod["volumes"] and {"name": "token"} in container["volumeMounts"]
    assert [each["name"] for each in pod["containers"]] == ["operator", "signer"]


def test_common_labels_are_on_every_object_and_pod_and_in_no_selector():
    everything = (
        "agent.enabled=true,agent.podMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true"
    )
    rendered = template(everything, "commonLabels.unit=ml,crds.install=false", values=FULL).stdout
    objects = list(filter(None, yaml.safe_load_all(rendered)))
    workloads = [each["spec"] for each in objects if each["kind"] in ("Deployment", "DaemonSet")]
    assert {each["metadata"]["labels"]["unit"] for each in objects + [each["template"] for each in workloads]} == {"ml"}
    assert ["unit" in each["selector"]["matchLabels"] for each in workloads] == [False, False]


def test_every_value_is_documented():
    def names(prefix, values):
        for key, value in values.items():
            whole = key in {"resources", "podSecurityContext", "securityContext"} or prefix.count(".") == 2
            if value and isinstance(value, dict) and not whole:
                yield from names(f"{prefix}{key}.", value)
            else:
                yield f"{prefix}{key}"

    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/reference/settings.md").read_text()))
    assert set(names("", yaml.safe_load((CHART / "values.yaml").read_text()))) - documented == set()


def test_the_chart_knows_each_of_the_operators_variables():
    read = set(
        re.findall(
            r"WARMLINE_(\w+)",
            run([Path(sys.executable).with_name("warmline"), "run", "--help"], env={"COLUMNS": "300"}).stdout,
        )
    )
    rendered = [render(values=FULL), render(HTTPS, "prometheus.bearerToken.fromServiceAccount=true")]
    rendered.append(render(HTTPS, "prometheus.cloud=aws,activator.enabled=true,spares.enabled=true"))
    passed = {name for objects in rendered for name in environment(operator_pod(objects)[1])}

    assert (passed - read, read - passed) == ({"TZ"}, {"LISTEN"})
