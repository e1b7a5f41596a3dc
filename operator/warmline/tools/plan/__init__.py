"""Looks forward: how many replicas, what batching and how much headroom a load calls for."""
