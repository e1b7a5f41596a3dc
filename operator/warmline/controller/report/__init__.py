"""Turns a tick's outcome into status, conditions and Events. Scaling never waits for these."""
