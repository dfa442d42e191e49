"""Long matrices: the factor model with the long side integrated out."""
