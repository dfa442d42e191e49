"""What a model knows about the matrix once it has run."""
