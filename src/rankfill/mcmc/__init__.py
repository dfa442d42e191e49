"""The chain driver that every sampler shares, with its adaptation and diagnostics."""
