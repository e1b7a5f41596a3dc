"""Step 2: the rate that one replica holds within the SLO, learned from means alone."""
