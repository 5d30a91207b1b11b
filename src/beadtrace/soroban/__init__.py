"""Rods, skills, bead moves and problems. Knows nothing of learners."""
