import pytest
from typer.testing import CliRunner

from warmline import __version__
from warmline.cli.main import app
from warmline.controller import main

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
        (URL, {"WARMLINE_WAKE_SOURCES": "ingress"}, "(WARMLINE_WAKE_SOURCES): give a JSON object"),
        ([*URL, "--wake-sources", '{"edge": {"metric": "hits"}}'], {}, "edge.serviceLabel: must be set"),
        ([*URL, "--wake-sources", '{"edge": {"metric": "hits{a=1}"}}'], {}, "put labels under matchers"),
        ([*URL, "--wake-sources", '{"edge": {"label": "a"}}'], {}, "edge.label: Extra inputs"),
        ([*URL, "--wake-sources", '{"My Edge": {}}'], {}, "My Edge: String should match"),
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
