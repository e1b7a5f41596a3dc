"""The pods behind one decision: whose samples can be trusted, and which are unlike the rest."""
