"""The shipped detector: a proposal network, a refinement network, and their training scenes."""
