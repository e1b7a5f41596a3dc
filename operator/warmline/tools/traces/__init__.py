"""Reads recorded traffic from a file."""

from warmline.errors import InputError
from warmline.tools.traces.options import TraceOptions
from warmline.tools.traces.read import read_token_trace, read_trace

__all__ = ["InputError", "TraceOptions", "read_token_trace", "read_trace"]
