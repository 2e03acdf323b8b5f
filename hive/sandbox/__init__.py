"""Runs model-written code in a confined child process."""
