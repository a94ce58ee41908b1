"""The local frame, coordinate systems and China's offsets."""
