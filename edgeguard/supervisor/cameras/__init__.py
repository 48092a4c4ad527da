"""Each camera as the supervisor sees it."""
