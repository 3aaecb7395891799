"""Neural networks. Only `engine` needs JAX, and it is imported when a network is trained."""
