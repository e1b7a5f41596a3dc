from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from e2e.integration.agent.host import Host
from e2e.testbed.nvml import library


@pytest.fixture(scope="session")
def library_dir(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return library.build(tmp_path_factory.mktemp("nvml")).parent


@pytest.fixture
def host(library_dir: Path) -> Iterator[Host]:
    with ExitStack() as cleanup:
        yield Host(cleanup, library_dir)
