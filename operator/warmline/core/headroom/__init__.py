"""What to have ordered now for the demand of one lead time ahead, chosen by replaying this workload."""
