"""The running operator: watches, the tick, and everything that reports on it."""
