"""Rotations, poses, lenses and cameras."""
