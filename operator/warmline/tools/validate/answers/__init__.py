"""Whether each replica gives the right outputs."""
