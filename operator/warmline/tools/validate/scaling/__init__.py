"""Whether more GPUs gave what they should, by a table of runs."""
