"""Matplotlib code that several packages share."""
