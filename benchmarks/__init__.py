"""Measurements. Tests assert nothing about speed or memory; these report it."""
