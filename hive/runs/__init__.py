"""The run bundle: a journal, a manifest, and the files made from them."""
