"""The select stage: the clusters, the scale and the outliers, which are decided before sampling."""
