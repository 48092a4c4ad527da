"""The config file: its schema, units and loading."""
