import pytest

from warmline.tools.traces import InputError, TraceOptions, read_trace


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "trace"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trace(path, TraceOptions(**options))

    return read


@pytest.fixture
def steps(read):
    def steps(content, **options):
        trace = read(content, **options)
        return trace.edges_s.tolist(), trace.requests_per_s.tolist()

    return steps


@pytest.fixture
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(InputError) as caught:
            read(content, **options)
        return str(caught.value)

    return refusal
