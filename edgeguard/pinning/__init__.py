"""What is held fixed: the lock file, and the revisions of the config."""
