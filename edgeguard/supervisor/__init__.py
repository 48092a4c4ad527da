"""The event loop that owns the children and accounts for every frame."""
