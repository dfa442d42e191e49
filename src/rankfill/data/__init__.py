"""One validated form of the data, and the way back to the container it came in."""
