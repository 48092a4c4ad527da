"""The capture process: one a camera."""
