"""Runs a recorded trace through the playbook."""
