"""Reads recorded traffic from a file."""

from warmline.sim.tables.errors import InputError
from warmline.sim.traces.options import TraceOptions
from warmline.sim.traces.read import read_trace

__all__ = ["InputError", "TraceOptions", "read_trace"]
