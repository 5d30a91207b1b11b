"""Simulated learners, and their journeys with the tutor."""
