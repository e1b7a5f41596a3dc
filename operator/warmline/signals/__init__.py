"""Turns what Prometheus holds into observations, with one module for each type of server."""
