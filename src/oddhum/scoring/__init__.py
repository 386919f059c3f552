"""Inference: scores, p-values, verdicts, reasons and alarms."""
