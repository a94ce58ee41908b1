"""Named places, closed alleys and routes."""
