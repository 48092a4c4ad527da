"""What `init` and `doctor` measure on a device, and what they advise."""
