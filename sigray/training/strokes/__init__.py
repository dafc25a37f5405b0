"""The shipped verifier: local stroke features, matched cell by cell."""
