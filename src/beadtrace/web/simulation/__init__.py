"""Simulated children who use the app: the demo class, and a whole school under load."""
