"""Sizing for servers that generate tokens."""
