"""Trials of a redesign: how many students one needs, and whether it worked."""
