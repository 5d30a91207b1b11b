"""Bytes to cells: files, archives, separators, spreadsheets, numbers and dates.

Nothing here knows what a log is.
"""
