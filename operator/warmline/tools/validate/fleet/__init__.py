"""Whether a running fleet delivers what it should, from its counters."""
