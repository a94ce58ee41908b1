"""Local features: extracting and matching them."""
