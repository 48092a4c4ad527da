"""The worker process and its detectors."""
