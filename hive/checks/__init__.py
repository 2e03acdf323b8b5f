"""Answer frames and detectors."""
