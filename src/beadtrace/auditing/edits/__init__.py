"""Edits to a KC model: their candidates, their held-out test, and `refine`."""
