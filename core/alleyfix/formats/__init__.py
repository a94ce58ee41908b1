"""The files that users bring and take away."""
