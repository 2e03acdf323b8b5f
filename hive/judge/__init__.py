"""Applies decision heads: reads a draft's states, and gives the probability that it is right."""
