"""Users' files: reading a matrix out of one, and writing it back with its holes filled."""
