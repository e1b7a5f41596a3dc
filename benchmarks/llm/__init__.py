"""Warmline against KEDA on a language model, in simulation."""
