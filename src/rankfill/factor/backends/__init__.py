"""Where the cells are held, and the passes over them."""
