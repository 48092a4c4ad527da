"""Simulated cameras, detectors and devices. They reach edgeguard through its public seams."""
