"""locate --explain: why a photo was or was not given a position."""
