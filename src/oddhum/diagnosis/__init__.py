"""Bearing diagnosis by envelope analysis. It needs no model."""
