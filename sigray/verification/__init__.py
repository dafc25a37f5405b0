"""Verification: from the pages of a document to a verdict on each claim. See `pipeline`."""
