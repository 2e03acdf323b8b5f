"""Learns a routine from examples, certifies it, and checks it again. `hive/routine` runs it."""
