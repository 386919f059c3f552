"""Continuous monitoring of one machine: sources, the scoring session, and event sinks."""
