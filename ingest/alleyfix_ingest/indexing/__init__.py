"""Turning a placed survey into what a server searches."""
