"""Marking control points in a browser."""
