"""What one replica holds within the SLO. `learner.py` runs the parts, for every type of server."""
