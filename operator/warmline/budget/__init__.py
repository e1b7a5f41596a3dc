"""Shares a GPUBudget among its policies: claims in, grants out."""
