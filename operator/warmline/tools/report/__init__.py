"""What a replay, a plan or a backtest found: one form for it, its charts and its page."""
