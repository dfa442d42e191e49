"""Operations on singular values and vectors, shared by the solvers and the samplers."""
