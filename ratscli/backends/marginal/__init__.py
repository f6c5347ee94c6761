"""The input and the draws of stan/marginal.stan. docs/algebra.md derives its method."""
