"""The distribution of subject and cluster effects, given a posterior draw and the data."""
