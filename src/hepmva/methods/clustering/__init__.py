"""k-means and agglomerative clustering."""
