"""Sets edgeguard up as a systemd service, and takes it away again."""
