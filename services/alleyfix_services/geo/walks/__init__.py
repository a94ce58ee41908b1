"""Following walks over the sites of a server."""
