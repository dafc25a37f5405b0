"""Scripts that produce the measurements in the manual."""
