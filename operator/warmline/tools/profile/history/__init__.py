"""A profile from what a running fleet's counters show."""
