"""A replay's results: as a summary, as JSON, as a timeline and as a page."""
