"""The priors: what a kind of server is expected to do at loads that it has not been seen at. `model.py` says how."""
