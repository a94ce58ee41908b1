"""The load test: pacing, running and reporting."""
