"""A one-node cluster with no Docker, in namespaces of its own that have no route out. It needs root."""
