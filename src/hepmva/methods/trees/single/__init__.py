"""Single trees: growing, pruning and showing them."""
