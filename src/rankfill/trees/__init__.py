"""The nonlinear stage for tables: mixtures and forests on top of a factor posterior."""
