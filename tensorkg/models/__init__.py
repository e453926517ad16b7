"""Estimators: labels in and out, checks, and saving."""
