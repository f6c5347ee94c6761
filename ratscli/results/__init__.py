"""The summarize stage, and the `Fit` and `Comparison` objects that users receive."""
