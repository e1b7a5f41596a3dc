"""Three services on one GPUBudget, against fixed shares of the same GPUs."""
