"""Runs a routine: one recurring task that `offline/routines` has learnt from a user's examples."""
