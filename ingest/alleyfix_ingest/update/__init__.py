"""Adding a new walk to a published map."""
