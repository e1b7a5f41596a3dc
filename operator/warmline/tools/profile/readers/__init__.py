"""A reader for each format of file that tells a model's speed. `profile.read` chooses among them."""
