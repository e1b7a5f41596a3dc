"""`warmline backtest` against a known truth: a run of real Triton servers, and a made-up week."""
