"""A seeded, request-level simulation of a fleet, for replaying traffic under Warmline and under its peers."""
