"""What `init`, `pin` and `doctor` find out about a device."""
