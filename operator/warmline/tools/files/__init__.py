"""Reads tables as people and spreadsheets save them. It knows nothing of what the columns mean."""
