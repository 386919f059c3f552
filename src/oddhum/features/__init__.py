"""Samples to log-Mel spectrograms and feature views."""
