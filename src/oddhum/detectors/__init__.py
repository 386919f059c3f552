"""Anomaly detectors, which map features to a score. Higher is more anomalous."""
