"""Device readings: one module a source."""
