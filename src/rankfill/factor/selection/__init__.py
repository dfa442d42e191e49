"""Model selection: from the data to a specification and a start for each chain."""
