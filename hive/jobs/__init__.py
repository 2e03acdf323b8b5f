"""Code jobs: from an objective and its contract to files, one checked step at a time."""
