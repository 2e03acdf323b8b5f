"""Detectors of faults in an answer: arithmetic, schemas, repetition, and the user's own checks."""
