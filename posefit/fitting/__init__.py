"""Poses from observations: starts, refinement, outliers, uncertainty and verdicts."""
