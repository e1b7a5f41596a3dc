"""What scripts/release.py builds, as a user gets it. Docker is a stand-in; the cluster tier builds the real image."""

import json
import os
import re
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
import yaml

from e2e.testbed.process import run
from e2e.testbed.tools import tool
from scripts import release
from warmline import __version__

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
REPOSITORY = "registry.example.com/team/warmline"
DOCKER = """#!/bin/sh
echo "$@" >> "$0.log"
case $1 in
  run) echo "warmline {version}" ;;
  save) echo stand-in > "$3" ;;
esac
"""


def stand_in_for_docker(folder, monkeypatch, version=__version__):
    (folder / "docker").write_text(DOCKER.format(version=version))
    (folder / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with pytest.MonkeyPatch.context() as monkeypatch:
        stand_in_for_docker(folder, monkeypatch)
        flags = [f"--tag=v{__version__}", f"--image={REPOSITORY}", f"--out={folder / 'dist'}"]
        run([sys.executable, "-m", "scripts.release", *flags], cwd=ROOT, timeout_s=600)
    return folder / "dist"


@pytest.fixture(scope="module")
def wheel(dist):
    [path] = dist.glob("*.whl")
    return path


def metadata_of(wheel):
    [folder] = [each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info")]
    return PathDistribution(folder)


def test_the_wheel_has_the_templates_of_the_pages(wheel):
    folder = "warmline/tools/report/templates"
    shipped = {each.name for each in zipfile.Path(wheel, f"{folder}/").iterdir()}
    assert shipped == {each.name for each in (ROOT / "operator" / folder).iterdir()}


def test_the_chart_and_the_image_have_the_wheels_version(dist, wheel):
    version = metadata_of(wheel).version
    package, image = dist / f"warmline-{version}.tgz", f"{REPOSITORY}:{version}"
    chart = yaml.safe_load(run([tool("helm"), "show", "chart", package]).stdout)
    values = ["--set=prometheus.url=http://prometheus:9090", "--set=agent.enabled=true"]
    objects = yaml.safe_load_all(run([tool("helm"), "template", package, *values]).stdout)
    pods = [each["spec"]["template"] for each in objects if each and each["kind"] in ("Deployment", "DaemonSet")]

    assert (chart["version"], chart["appVersion"]) == (version, version)
    assert [container["image"] for pod in pods for container in pod["spec"]["containers"]] == [image, image]
    calls = [line.split() for line in (dist.parent / "docker.log").read_text().splitlines()]
    assert [call[0] for call in calls if image in call] == ["build", "run", "save"] * 2
    assert [call[1] for call in calls if call[0] == "build"] == ["--platform=linux/amd64", "--platform=linux/arm64"]


def test_the_chart_in_the_checkout_has_this_version():
    chart = yaml.safe_load((ROOT / "charts/warmline/Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (__version__, __version__)


def test_the_chart_follows_the_version_whatever_its_own_file_says(tmp_path):
    release.build_chart("98.7.6", None, tmp_path)
    values = ["--values", ROOT / "charts/warmline/ci/minimal-values.yaml"]
    rendered = run([tool("helm"), "template", tmp_path / "warmline-98.7.6.tgz", *values]).stdout
    assert re.findall(r'image: .*:([\d.]+)"?\n', rendered) == ["98.7.6"]


def test_the_checksums_cover_every_file(dist):
    checked = run(["sha256sum", "--check", "SHA256SUMS"], cwd=dist).stdout.splitlines()
    assert checked == [f"{path.name}: OK" for path in sorted(dist.glob("warmline-*"))]
    assert len(checked) == 4


def test_the_wheel_holds_all_of_the_source(wheel):
    source = ROOT / "operator"
    files = [path for path in (source / "warmline").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("warmline/")}
    assert packed == {str(path.relative_to(source)) for path in files}


def test_the_wheel_works_in_a_clean_environment_and_names_each_extra_until_it_is_installed(wheel, tmp_path):
    programs = tmp_path / "env/bin"
    (tmp_path / "config.pbtxt").write_text("max_batch_size: 8")
    profile = ["profile", ROOT / "examples/planning/batch-times.csv", "--json"]
    plan = ["plan", "--alpha=3ms", "--beta=50ms", "--max-batch=8", "--slo=200ms"]

    def install(extras):
        pins = ["--constraint", ROOT / "requirements/dev.txt"]
        run([UV, "pip", "install", "--python", programs / "python", *pins, f"{wheel}{extras}"], timeout_s=600)

    def start(*arguments, program="warmline", check=True):
        return run([programs / program, *arguments], check=check, cwd=tmp_path, env={"PATH": os.defpath})

    run([UV, "venv", "--python", sys.executable, programs.parent])
    install("")
    for script in ("warmline", "kubectl-warmline"):
        assert start("--version", program=script).stdout == f"warmline {__version__}\n"
    assert start("doc", program="kubectl_complete-warmline").stdout == "doctor\n"
    assert json.loads(start(*profile).stdout)
    for extra, arguments in (("sim", plan), ("triton", [*profile, "--model-config=config.pbtxt"])):
        refused = start(*arguments, check=False)
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1), refused.stderr
        assert f"needs the extra warmline[{extra}]" in refused.stderr

    install("[sim,triton]")
    assert json.loads(start(*profile, "--model-config=config.pbtxt").stdout)
    # Short of a whole plan, which would compile the simulator.
    assert "--rate" in start(*plan, check=False).stderr


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--tag=v98.7.6", f"is not v{__version__}"),
        (f"--tag={__version__}", f"is not v{__version__}"),
        ("--tag=", f"is not v{__version__}"),
        (f"--image={REPOSITORY}:latest", "with no tag"),
        (f"--image={REPOSITORY}", "needs docker"),
    ],
)
def test_a_release_that_would_be_wrong_is_refused(tmp_path, monkeypatch, capsys, flag, complaint):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert release.main([flag, f"--out={tmp_path / 'dist'}"]) == 2
    assert complaint in capsys.readouterr().err
    assert not (tmp_path / "dist").exists()


def test_an_earlier_release_is_not_mixed_in(dist, capsys):
    assert release.main([f"--out={dist}"]) == 2
    assert "not an empty folder" in capsys.readouterr().err


@pytest.mark.parametrize("version", ["0.2.0rc1", "0.2", "0.02.0"])
def test_a_version_that_the_three_would_write_differently_is_refused(tmp_path, version):
    with pytest.raises(release.Refused, match=r"not MAJOR\.MINOR\.PATCH"):
        release.check(version, f"v{version}", None, tmp_path)


def test_an_image_of_another_version_is_refused(tmp_path, monkeypatch):
    stand_in_for_docker(tmp_path, monkeypatch, "98.7.6")
    with pytest.raises(release.Refused, match=r"says that it is 'warmline 98\.7\.6'"):
        release.build_image(__version__, REPOSITORY, tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob(".github/workflows/*")), ids=lambda path: path.name)
def test_no_workflow_pastes_text_into_a_shell_or_runs_the_checkout_with_a_right_to_write(path):
    workflow = yaml.safe_load(path.read_text())
    for job in workflow["jobs"].values():
        steps = job.get("steps", [])
        assert not any("${{" in step.get("run", "") for step in steps)
        if "write" in job.get("permissions", workflow["permissions"]).values():
            assert steps
            assert not any("checkout" in step.get("uses", "") for step in steps)
