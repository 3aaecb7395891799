"""The one numba wrapper, vector intrinsics, hashing and the thread pool."""
