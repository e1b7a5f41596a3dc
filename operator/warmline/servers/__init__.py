"""A file for each type of inference server: its series, and how they become a pod's load."""
