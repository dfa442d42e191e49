"""The latent factor model z_ij = a_i + b_j + u_i·v_j + Σ terms_ij + ε_ij, and its Gibbs sampler.

`likelihoods` tie each column's values to z, `priors` model the factors along an axis, `terms` add
what is not of low rank, and a backend holds the cells. `selection` turns the data into a
specification and a start, `sweep` samples under it, and `posterior` answers for cells.
"""
