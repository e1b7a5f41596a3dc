"""Plans several models that call each other, for one SLO from end to end."""
