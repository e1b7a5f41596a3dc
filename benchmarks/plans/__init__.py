"""Tries what `warmline profile` and `warmline plan` say on real Triton and vLLM servers."""
