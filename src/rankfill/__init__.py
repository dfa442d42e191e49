"""Fill and clean a matrix, with error bars that hold and nothing to tune."""
