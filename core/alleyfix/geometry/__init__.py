"""Cameras, rotations, panoramas and pose solving."""
