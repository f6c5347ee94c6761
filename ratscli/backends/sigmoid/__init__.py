"""The input and the draws of stan/sigmoid.stan."""
