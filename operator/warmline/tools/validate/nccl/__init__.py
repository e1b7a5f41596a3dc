"""Whether nccl-tests' output shows a sound interconnect."""
