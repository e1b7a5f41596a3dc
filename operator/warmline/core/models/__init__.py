"""Models that predict a server's latency at loads that have not been measured. `model.py` has their interface."""
