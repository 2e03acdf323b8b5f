"""Finds, inspects, downloads and converts weights."""
