"""Short panels: what units would have done without a treatment, as docs/effects.md sets out."""
