"""Simulated learners, journeys and portfolios."""
