"""Student splits, metrics and their intervals."""
