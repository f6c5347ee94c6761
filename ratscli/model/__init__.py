"""The mathematics of a model: its terms, curves, priors and reported quantities."""
