"""Geo's gRPC adapter."""
