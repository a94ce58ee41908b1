"""From a picture to a position. It knows nothing of gRPC or video."""
