"""Evaluation and calibration of models on labeled data."""
