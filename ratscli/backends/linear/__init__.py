"""The input and the draws of stan/linear.stan."""
