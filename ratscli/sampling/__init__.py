"""The sample stage: NUTS, independence Metropolis, convergence checks and the retry policy."""
