"""The entry points, and the `Fit` that restores labels and containers."""
