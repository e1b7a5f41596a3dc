"""Black-box tests of `warmline run` under faults. The API server and Prometheus are real; pods and series are not.

They mostly wait, so a few run at a time, in threads. Such a test takes `rig` and its parameters, and no other fixture.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2e.integration.exporter import Exporter
from e2e.integration.faults.load import Load
from e2e.integration.faults.rig import Rig
from e2e.testbed.prometheus import Prometheus
from warmline.api.crd import CRD_NAME

HERE = Path(__file__).parent
_AT_A_TIME = 5
_RUN = pytest.StashKey[tuple]()
_FIGURES = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def _all_started(api_server, request, tmp_path_factory):
    api_server.kubectl("apply", "--filename", HERE.parents[2] / "crds")
    api_server.kubectl("wait", "--for=condition=Established", f"crd/{CRD_NAME}")
    items, load = [item for item in request.session.items if item.path.parent == HERE], Load()
    with (
        Exporter(load.lines) as exporter,
        Prometheus(tmp_path_factory.mktemp("prometheus"), [exporter.job()]) as prometheus,
        ThreadPoolExecutor(_AT_A_TIME) as pool,
    ):
        for index, item in enumerate(items):
            own = Rig(f"fault{index}", tmp_path_factory.mktemp("fault"), api_server, prometheus, load)
            item.stash[_RUN] = own, pool.submit(_play, item, own)
        yield
        # After -x or Ctrl-C some have not finished.
        pool.shutdown(wait=False, cancel_futures=True)
        for item in items:
            for operator in item.stash[_RUN][0].operators:
                operator.stop(grace_s=0)


@pytest.fixture
def rig(_all_started, request):
    return request.node.stash[_RUN][0]


def _play(item, own):
    with own.cleanup:
        try:
            item.obj(rig=own, **(item.callspec.params if hasattr(item, "callspec") else {}))
        except BaseException:
            item.add_report_section("call", "policies and logs", own.describe())
            raise


def pytest_pyfunc_call(pyfuncitem):
    own, outcome = pyfuncitem.stash[_RUN]
    outcome.result()
    pyfuncitem.config.stash.setdefault(_FIGURES, []).extend(own.figures)
    return True


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash.get(_FIGURES, []):
        terminalreporter.section("measured under faults")
        terminalreporter.line("\n".join(figures))
