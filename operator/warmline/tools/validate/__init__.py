"""Looks back: whether a fleet delivers what it should, and whether its answers are right."""
