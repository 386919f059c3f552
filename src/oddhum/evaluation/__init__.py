"""Experiments, metrics and result files."""
