"""Whether a value can be read from a source text, and where. It cannot tell whether that is the right one."""
