"""GPUs that several policies share."""
