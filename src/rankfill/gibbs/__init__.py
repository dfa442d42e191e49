"""Blocked Gibbs sampling of z_ij = a_i + b_j + u_i·v_j + f_ij + ε_ij, one ingredient to a file.

`sweep` is the Markov kernel. `scouting` chooses the number of factors and which ingredients are on;
both are then fixed, so that the chains sample one posterior exactly.
"""
