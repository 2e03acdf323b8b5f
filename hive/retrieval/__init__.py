"""Finds the passages of the user's documents that suit a question."""
