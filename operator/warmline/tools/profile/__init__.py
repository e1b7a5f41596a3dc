"""A model's profile: its stored format, and the ways to get one."""
