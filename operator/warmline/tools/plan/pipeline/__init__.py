"""Splits one SLO among the stages of a pipeline."""
