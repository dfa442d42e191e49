"""How a column of each type arises from latent normal columns, and the law of its cells."""
