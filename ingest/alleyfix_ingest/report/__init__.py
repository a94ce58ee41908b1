"""What a build tells the surveyor."""
