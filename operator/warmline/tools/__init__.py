"""The work behind each command but `run`, `agent` and `activator`. The operator imports none of it."""
