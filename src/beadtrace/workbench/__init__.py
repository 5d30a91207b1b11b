"""The local page for looking into a log and trying edits to its KC model."""
