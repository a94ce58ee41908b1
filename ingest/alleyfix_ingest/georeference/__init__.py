"""Giving a survey its place on Earth."""
