"""Changes to the config of a running line."""
