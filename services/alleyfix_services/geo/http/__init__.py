"""Geo's HTTP adapters."""
