"""Stands in front of an endpoint, and takes over the calls that a routine is proved to answer alike."""
