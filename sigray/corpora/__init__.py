"""Labeled data: corpus readers, splits, a preprocessing cache, degradations and synthetic data."""
