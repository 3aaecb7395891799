"""Everything that runs in JAX: the losses, the optimisers, the training loop and the sampler."""
