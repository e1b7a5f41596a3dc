"""The manual's examples, given to the programs that they are written for."""

import argparse
import json
import os
import re
import runpy
import sys
from importlib.util import find_spec

import pytest
import requests

from e2e.testbed.process import run
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.tools import tool
from tests.docs.examples import Kind, calls_of, manifest_of, of_kind
from tests.docs.pages import ROOT

CHART = ROOT / "charts/warmline"
REQUIRED_VALUES = ["--values", CHART / "ci/minimal-values.yaml"]


def each_call(program):
    calls = [pytest.param(arguments, id=str(block)) for block, arguments in calls_of(program)]
    return pytest.mark.parametrize("arguments", calls)


def parse(program, arguments):
    """With --help, both read the other flags and do nothing else."""
    assert "--" not in arguments, "it would run"
    return run([tool(program), *arguments, "--help"], check=False, env={"KUBECONFIG": os.devnull})


def test_a_wrong_flag_fails_beside_help():
    assert parse("helm", ["install", "--sett=a"]).returncode == parse("kubectl", ["get", "--sett=a"]).returncode == 1


@each_call("kubectl")
def test_kubectl_takes_the_flags(arguments):
    parse("kubectl", arguments).check_returncode()


@each_call("helm")
def test_helm_takes_the_flags_and_the_chart_the_values(arguments):
    parse("helm", arguments).check_returncode()
    if arguments[0] in ("install", "upgrade"):
        kept = REQUIRED_VALUES if arguments[0] == "upgrade" else []
        rest = [each for each in arguments[1:] if each != "--reset-then-reuse-values"]
        assert "kind: Deployment" in run([tool("helm"), "template", *kept, *rest], cwd=ROOT).stdout


@pytest.mark.parametrize("block", of_kind(Kind.CHART_VALUES), ids=str)
def test_the_chart_takes_the_values(block):
    rendered = run([tool("helm"), "template", CHART, *REQUIRED_VALUES, "--values=-"], stdin=block.text)
    assert "kind: Deployment" in rendered.stdout


def test_the_api_server_takes_the_manifests(api_server):
    api_server.kubectl("apply", "--server-side", "--force-conflicts", "--filename", ROOT / "crds")
    api_server.kubectl("wait", "--for=condition=Established", "crd", "--all")
    manifests = [manifest_of(block) for block in of_kind(Kind.MANIFEST)]
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=name", "--filename=-"]
    accepted = api_server.kubectl("apply", *options, stdin="\n".join(map(json.dumps, manifests)))
    assert len(accepted.stdout.split()) == len(manifests)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus")) as server:
        yield server


@pytest.mark.parametrize("block", of_kind(Kind.PROMQL), ids=str)
def test_prometheus_takes_the_query_and_warmline_serves_its_metrics(prometheus, block):
    answer = requests.post(f"{prometheus.url}/api/v1/query", data={"query": block.text}, timeout=10).json()
    assert answer["status"] == "success", answer
    served = (ROOT / "docs/reference/metrics.md").read_text()
    assert [name for name in re.findall(r"warmline_\w+", block.text) if f"| `{name}`" not in served] == []


@each_call("curl")
def test_curl_saves_an_answer_of_prometheus(prometheus, tmp_path, arguments):
    assert [each for each in arguments if "://" in each] == [], "give the address as $PROMETHEUS"
    run(["curl", "--noproxy", "*", *(each.replace("$PROMETHEUS", prometheus.url) for each in arguments)], cwd=tmp_path)
    [saved] = tmp_path.iterdir()
    assert json.loads(saved.read_text())["status"] == "success"


class Parsed(Exception):
    pass


@each_call("python")
def test_a_module_takes_the_flags(monkeypatch, arguments):
    option, module, *flags = arguments
    found = find_spec(module)
    assert option == "-m" and found
    if not flags:
        return
    main = find_spec(f"{module}.__main__") if found.submodule_search_locations else found
    assert ".parse_args(" in main.loader.get_source(main.name), "it would run"
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, *_):
        raise Parsed(parse_args(parser, flags))

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    monkeypatch.delitem(sys.modules, main.name, raising=False)
    with pytest.raises(Parsed):
        runpy.run_module(module, run_name="__main__")
