"""The models: each turns observations into an estimate."""
