import pytest
from typer.testing import CliRunner

from warmline import __version__
from warmline.cli.cluster import ClusterFlags
from warmline.cli.main import app
from warmline.cli.output import files_of
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.controller import main
from warmline.controller.settings import Settings

URL = ["--prometheus-url", "http://127.0.0.1:1"]


@pytest.fixture
def started(monkeypatch):
    settings = []
    monkeypatch.setattr(main, "run_operator", settings.append)
    return settings


@pytest.mark.parametrize(
    ("arguments", "environment", "named"),
    [
        ([], {}, "--prometheus-url (WARMLINE_PROMETHEUS_URL): must be set"),
        (["--prometheus-url", "prometheus:9090"], {}, "--prometheus-url"),
        (["--prometheus-url", "http://host:port"], {}, "--prometheus-url"),
        (["--prometheus-url", "http://me:s3cret@host"], {}, "--prometheus-username"),
        ([*URL, "--tick", "15"], {}, "--tick (WARMLINE_TICK): '15' is not a duration"),
        (URL, {"WARMLINE_TICK": "0s"}, "WARMLINE_TICK"),
        ([*URL, "--prometheus-timeout", "0s"], {}, "--prometheus-timeout"),
        ([*URL, "--prometheus-bearer-token-file", "/no/such"], {}, "TOKEN_FILE): cannot read /no/such"),
        ([*URL, "--prometheus-ca-file", __file__], {}, "holds no PEM certificate"),
        ([*URL, "--prometheus-cert-file", __file__], {}, "--prometheus-key-file"),
        ([*URL, "--prometheus-cert-file", __file__, "--prometheus-key-file", __file__], {}, "PEM certificate and its"),
        ([*URL, "--prometheus-username", "me"], {}, "--prometheus-password-file"),
        ([*URL, "--prometheus-header", "s3cret"], {}, "--prometheus-header: give NAME=VALUE"),
        ([*URL, "--prometheus-header", "X-Key=s3cret\nmore"], {}, "--prometheus-header"),
        (URL, {"WARMLINE_PROMETHEUS_HEADERS": "{s3cret"}, "WARMLINE_PROMETHEUS_HEADERS: give a JSON object"),
        ([*URL, "--prometheus-matcher", 'a"}=b'], {}, "--prometheus-matcher"),
        ([*URL, "--pod-label", "pod-name"], {}, "--pod-label"),
        ([*URL, "--gpu-pod-label", "pod_name"], {}, "--gpu-namespace-label"),
        ([*URL, "--namespace", "Team/A"], {}, "--namespace"),
        (URL, {"WARMLINE_WAKE_SOURCES": "ingress"}, "WARMLINE_WAKE_SOURCES: give a JSON object"),
        ([*URL, "--wake-sources", '{"edge": {"metric": "hits"}}'], {}, "edge.serviceLabel: must be set"),
        ([*URL, "--wake-sources", '{"edge": {"metric": "hits{a=1}"}}'], {}, "put labels under matchers"),
        ([*URL, "--wake-sources", '{"edge": {"label": "a"}}'], {}, "edge.label: Extra inputs"),
        ([*URL, "--wake-sources", '{"My Edge": {}}'], {}, "My Edge: String should match"),
        (URL, {"WARMLINE_PROMETHEUS_HEADERS": '"s3cret"'}, "(WARMLINE_PROMETHEUS_HEADERS): give a JSON object"),
        (URL, {"WARMLINE_PROMETHEUS_HEADERS": '{"a": ["s3cret"]}'}, "WARMLINE_PROMETHEUS_HEADERS"),
        (URL, {"WARMLINE_SPARES": "yes"}, "(WARMLINE_SPARES): give a JSON object"),
        ([*URL, "--spares", "{"], {}, "--spares: give a JSON object"),
        ([*URL, "--listen", "8080"], {}, "--listen"),
        ([*URL, "--log-format", "xml"], {}, "--log-format"),
    ],
)
def test_a_bad_setting_stops_it_and_is_named(started, arguments, environment, named):
    result = CliRunner().invoke(app, ["run", *arguments], env=environment)
    assert (result.exit_code, started) == (2, [])
    assert named in result.stderr
    assert "s3cret" not in result.output


def test_flags_win_over_the_environment(started):
    environment = {
        "WARMLINE_TICK": "5s",
        "WARMLINE_POD_LABEL": "p",
        "WARMLINE_PROMETHEUS_HEADERS": '{"A": "1", "B": "2"}',
    }
    CliRunner().invoke(app, ["run", *URL, "--tick", "2s", "--prometheus-header", "B=x=y"], env=environment)
    assert (started[0].tick_s, started[0].pod_label, started[0].prometheus_headers) == (2, "p", {"A": "1", "B": "x=y"})


def test_only_the_documented_variables_are_read(started):
    unread = dict.fromkeys(["WARMLINE_CONTEXT", "WARMLINE_NAMESPACES", "WARMLINE_TICK_S", "context", "LISTEN"], "x")
    read = {"WARMLINE_STEER_SCALE_DOWN": "true", "WARMLINE_LEASE": "", "WARMLINE_PROMETHEUS_URL": "http://p"}
    assert CliRunner().invoke(app, ["run"], env=unread | read).exit_code == 0
    assert dict(started[0]) == dict(Settings(prometheus_url="http://p", steer_scale_down=True))


def test_settings_that_code_makes_ignore_the_environment(monkeypatch):
    """Doctor makes them from the operator's Deployment."""
    monkeypatch.setenv("WARMLINE_POD_LABEL", "mine")
    assert Settings(prometheus_url="http://p").pod_label == "pod"


def test_a_command_takes_prometheus_from_variables_and_protects_their_files(monkeypatch, tmp_path):
    (token := tmp_path / "token").write_text("s3cret")
    monkeypatch.setenv("WARMLINE_PROMETHEUS_URL", "http://p")
    monkeypatch.setenv("WARMLINE_PROMETHEUS_BEARER_TOKEN_FILE", str(token))
    flags = PrometheusFlags(pod_label="p")
    settings = open_prometheus(flags, ClusterFlags(), "shop").settings
    assert (settings.prometheus_url, settings.prometheus_bearer_token_file) == ("http://p", token)
    assert (flags.given(), list(files_of(flags).values())) == (["--pod-label"], [token])


def test_the_activator_takes_flags_and_variables_and_names_a_bad_one(monkeypatch):
    started = []

    async def start(settings):
        started.append(settings)

    monkeypatch.setattr("warmline.activator.main.run_activator", start)
    monkeypatch.setattr("warmline.controller.logs.configure_logging", lambda *_: None)
    words, pod = ["activator", "--activator=a/b", "--namespace=shop"], {"WARMLINE_POD_NAME": "b-1"}
    refused = CliRunner().invoke(app, words, env=pod | {"WARMLINE_POD_ADDRESS": "here"})
    assert (refused.exit_code, refused.stderr.split(": ")[1]) == (2, "--pod-address (WARMLINE_POD_ADDRESS)")
    assert CliRunner().invoke(app, words, env=pod | {"WARMLINE_POD_ADDRESS": "::1"}).exit_code == 0
    [own] = started
    assert (own.pod_name, str(own.pod_address), own.port, own.namespaces) == ("b-1", "::1", 8080, ("shop",))


@pytest.mark.parametrize("content", [None, "", "token: s3cret: ["])
def test_a_kubeconfig_that_cannot_be_used_is_named(tmp_path, monkeypatch, content):
    monkeypatch.setattr(main, "configure_logging", lambda *_: None)
    if content is not None:
        (tmp_path / "config").write_text(content)
    result = CliRunner().invoke(app, ["run", *URL, "--kubeconfig", str(tmp_path / "config")])
    assert result.exit_code == 2
    assert "--kubeconfig" in result.stderr
    assert "s3cret" not in result.output


def test_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"warmline {__version__}\n"
