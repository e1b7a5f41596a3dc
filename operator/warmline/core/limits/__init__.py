"""From the count that the load calls for to the count that is set. `apply.py` has the order."""
