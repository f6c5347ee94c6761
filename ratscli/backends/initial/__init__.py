"""Initial estimates. They set a sampler's coordinates, and never enter a result."""
