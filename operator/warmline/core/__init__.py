"""The decision. No I/O, no clock, no randomness, and no metric names of any server."""
