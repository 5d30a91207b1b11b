"""A log held open, so that edits can be tried on it one after another and kept."""
