"""The ingest service and its client."""
