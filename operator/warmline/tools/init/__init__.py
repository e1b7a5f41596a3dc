"""A first policy for a workload that already runs."""
