"""TLS and basic auth against a real Prometheus. Bearer tokens and faults, which it cannot do, against a stand-in."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import bcrypt
import pytest
import trustme

from e2e.testbed.process import free_port
from e2e.testbed.prometheus import Prometheus as PrometheusServer
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.settings import SignalSettings


def ask(**settings):
    return Prometheus(SignalSettings(**settings)).query("vector(7)")[0].value


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The settings that get into a Prometheus which wants TLS, a client certificate and a password."""
    folder, authority = tmp_path_factory.mktemp("guarded"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    for name in ("server", "client"):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "password").write_text("s3cr\N{LATIN SMALL LETTER E WITH ACUTE}t\n", encoding="utf-8")
    web_config = {
        "tls_server_config": {
            "cert_file": str(folder / "server.crt"),
            "key_file": str(folder / "server.key"),
            "client_ca_file": str(folder / "ca.crt"),
            "client_auth_type": "RequireAndVerifyClientCert",
        },
        "basic_auth_users": {
            "me": bcrypt.hashpw((folder / "password").read_bytes().strip(), bcrypt.gensalt(4)).decode()
        },
    }
    with PrometheusServer(folder, web_config=web_config) as server:
        yield {
            "prometheus_url": server.url,
            "prometheus_ca_file": folder / "ca.crt",
            "prometheus_cert_file": folder / "client.crt",
            "prometheus_key_file": folder / "client.key",
            "prometheus_username": "me",
            "prometheus_password_file": folder / "password",
        }


def test_a_ca_a_client_certificate_and_a_password_get_in(guarded):
    assert ask(**guarded) == 7


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"prometheus_ca_file": None}, "check the CA bundle"),
        # Under TLS 1.3 the refusal comes after the handshake, as an alert or as a closed connection.
        ({"prometheus_cert_file": None, "prometheus_key_file": None}, "client certificate|cannot reach"),
        ({"prometheus_username": "someone"}, "HTTP 401; check the credentials for Prometheus"),
    ],
)
def test_each_of_them_is_needed(guarded, changed, message):
    with pytest.raises(PrometheusError, match=message):
        ask(**guarded | changed)


@pytest.fixture
def gateway():
    """Records requests, and answers with `.answer`, a (status, body) pair; or never, if that is None."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            server.requests.append(self)
            if server.answer is None:
                done.wait()
                return
            self.send_response(server.answer[0])
            self.end_headers()
            self.wfile.write(server.answer[1].encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/prometheus"
    server.answer = (200, json.dumps({"data": {"result": [{"metric": {}, "value": [0, "7"]}]}}))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    done.set()
    server.shutdown()
    server.server_close()


def test_a_token_is_read_anew_and_goes_with_the_extra_headers(gateway, tmp_path):
    token = tmp_path / "token"
    token.write_text("first\n")
    headers = {"X-Scope-OrgID": "team"}
    client = Prometheus(
        SignalSettings(prometheus_url=gateway.url, prometheus_bearer_token_file=token, prometheus_headers=headers)
    )
    client.query("up")
    token.write_text("second\n")
    client.query("up")
    assert [request.headers["Authorization"] for request in gateway.requests] == ["Bearer first", "Bearer second"]
    assert gateway.requests[0].headers["X-Scope-OrgID"] == "team"
    assert gateway.requests[0].path == "/prometheus/api/v1/query"
    assert {"query=up", "partial_response=false", "deny_partial_response=1"} <= set(gateway.requests[0].body.split("&"))
    token.unlink()
    with pytest.raises(PrometheusError, match="no credentials for Prometheus: cannot read"):
        client.query("up")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "did not answer within 1s"),
        ((503, "busy"), "HTTP 503"),
        ((200, "<html>Sign in</html>"), "not from a Prometheus API"),
        ((200, '{"data": {"result": []}, "warnings": ["store down"]}'), "may be partial"),
    ],
)
def test_a_bad_answer_is_an_error_after_one_try(gateway, answer, message):
    gateway.answer = answer
    with pytest.raises(PrometheusError, match=message):
        ask(prometheus_url=gateway.url, prometheus_timeout_s="1s" if answer is None else "30s")
    assert len(gateway.requests) <= 1


def test_a_closed_port_is_an_error():
    with pytest.raises(PrometheusError, match="cannot reach Prometheus"):
        ask(prometheus_url=f"http://127.0.0.1:{free_port()}")
