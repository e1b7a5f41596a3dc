"""Plays recorded traffic against a simulated fleet that a policy scales."""
