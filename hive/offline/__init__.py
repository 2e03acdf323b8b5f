"""The only code that sees answer keys: task sets and scoring."""
