"""The client's bounds, against a stand-in that misbehaves in ways that a real Prometheus cannot be made to."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.settings import SignalSettings


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.query = self.form["query"][0]
        self.server.respond(self)

    def send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def echo(self):
        self.send(json.dumps({"data": {"result": [{"metric": {"query": self.query}, "value": [0, "7"]}]}}).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 32


@pytest.fixture
def serve():
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def client(respond, timeout="30s", **options):
        server.respond = respond
        url = f"http://127.0.0.1:{server.server_port}"
        return Prometheus(SignalSettings(prometheus_url=url, prometheus_timeout_s=timeout), **options)

    yield client
    server.shutdown()
    server.server_close()


def test_a_query_too_long_for_a_url_travels_in_the_body(serve):
    query = "a|" * 50_000
    assert serve(Handler.echo).query(query)[0].labels["query"] == query


def test_a_redirect_keeps_the_query(serve):
    client = serve(lambda asked: asked.echo() if asked.path == "/new" else asked.send(b"moved", 302, Location="/new"))
    assert client.query("up")[0].labels["query"] == "up"


def test_ten_threads_ask_at_once_and_each_gets_its_own_answer(serve):
    together = threading.Barrier(10, timeout=30)
    client = serve(lambda asked: (together.wait(), asked.echo()))
    queries = [f"vector({number})" for number in range(50)]
    with ThreadPoolExecutor(10) as pool:
        assert [answer[0].labels["query"] for answer in pool.map(client.query, queries)] == queries
    assert client.queries_by_result == {"success": 50, "error": 0}


@pytest.mark.parametrize("is_compressed", [False, True])
def test_an_answer_that_is_too_large_is_refused(serve, is_compressed):
    body = b'{"data": {"result": []}}' + b" " * (1 << 20)
    headers = {"Content_Encoding": "gzip"} if is_compressed else {}
    client = serve(
        lambda asked: asked.send(gzip.compress(body) if is_compressed else body, **headers),
        largest_answer_bytes=1 << 20,
    )
    with pytest.raises(PrometheusError, match="response is over 1 MiB"):
        client.query("up")


def test_an_answer_that_trickles_is_cut_off(serve):
    body, given_up = b'{"data": {"result": []}}' + b" " * 1000, threading.Event()
    unsent = list(body)

    def trickle(asked):
        asked.send(b"", Content_Length=len(body))
        while unsent and not given_up.wait(0.02):
            asked.wfile.write(bytes([unsent.pop(0)]))

    with pytest.raises(PrometheusError, match=r"did not answer within 0\.3s"):
        serve(trickle, timeout="300ms").query("up")
    given_up.set()
    assert unsent


def test_an_answer_that_breaks_off_is_an_error(serve):
    def break_off(asked):
        asked.send(b'{"data": {"result": []}}', Content_Length=1000)
        asked.close_connection = True

    with pytest.raises(PrometheusError, match="cannot reach"):
        serve(break_off).query("up")


def test_a_refusal_carries_its_status_and_none_of_its_text(serve):
    with pytest.raises(PrometheusError) as refusal:
        serve(lambda asked: asked.send(b"token s3cret is over its limit", 422)).query("up")
    assert refusal.value.status == 422
    assert "s3cret" not in str(refusal.value)


def test_parameters_that_a_store_refuses_are_dropped_but_not_for_a_bad_query(serve):
    def respond(asked):
        sent.append(set(asked.form))
        is_refused = asked.query == "bad" or (is_strict and len(asked.form) > 1)
        return asked.send(b"", 400) if is_refused else asked.echo()

    sent, is_strict, client = [], False, serve(respond)
    with pytest.raises(PrometheusError, match="HTTP 400"):
        client.query("bad")
    client.query("up")
    assert {"partial_response", "nocache"} < sent[-1]
    sent, is_strict = [], True
    assert client.query("up") == client.query("up")
    assert sent[1:] == [{"query"}] * 2


@pytest.mark.parametrize("cloud", ["google", "aws"])
def test_a_cloud_that_gives_no_credentials_is_named_and_no_query_is_sent(monkeypatch, tmp_path, cloud):
    (broken := tmp_path / "credentials").write_text("s3cret")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(broken))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with pytest.raises(PrometheusError, match=r"no credentials for Prometheus: (Google|AWS) gave no") as refusal:
        Prometheus(SignalSettings(prometheus_url="http://127.0.0.1:1", prometheus_cloud=cloud)).query("up")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("sign", [{"isPartial": True}, {"warnings": ["a store did not answer"]}])
def test_a_partial_answer_is_refused(serve, sign):
    with pytest.raises(PrometheusError, match="partial"):
        serve(lambda asked: asked.send(json.dumps({"data": {"result": []}} | sign).encode())).query("up")
