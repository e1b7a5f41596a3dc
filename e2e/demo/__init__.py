"""`make demo`: Warmline scales real Triton pods in a throwaway cluster, under load that rises and falls."""
