"""What a dispatcher sees and sends."""
