"""Checks the chain from the CRDs to a policy's pods, link by link."""
