"""Changing load on real Triton pods, with a seeded schedule of faults. See docs/reference/results.md."""
