"""Outputs that consume monitor events."""
