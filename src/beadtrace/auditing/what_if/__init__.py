"""Forecasts of failing, quitting and practice under another stopping rule."""
