"""The built-in cameras."""
