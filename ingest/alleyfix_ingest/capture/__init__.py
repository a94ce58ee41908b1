"""Reading a survey's videos, photos and GPS."""
