"""The kit for offline pages: layout, charts and the wording of numbers."""
