"""The checks. Their source is copied into each notebook, so they use only tinygrad_edu's public names."""
