"""The wafer-defect detectors, and the scripts that make them."""
