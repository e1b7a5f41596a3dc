"""What Warmline would have done with a workload's recorded past."""
