"""Arithmetic that knows nothing of anomalies."""
