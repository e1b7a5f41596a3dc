"""Step 2: what one replica holds within the SLO. `learner.py` runs the parts, for every type of server."""
