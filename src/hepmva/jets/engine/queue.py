"""Keys, and a tournament tree that always knows the smallest.

A key is the bits of a distance, which order as integers do, with a node's number in place of the
last few. So one minimum finds both the distance and the node, and no two keys tie. Place 1 of the
tree holds the winner, and place k that of 2k and 2k + 1.
"""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import part

Queue = NDArray[np.int64]

VACANT = 2**63 - 1


@part
def leaf_count(n_particles: int) -> int:
    """A power of two makes every climb equally long, which the CPU predicts."""
    n_leaves = 1
    while n_leaves < n_particles:
        n_leaves *= 2
    return n_leaves


@part
def play_all(queue: Queue, n_particles: int, n_leaves: int) -> None:
    """Find every winner, once the particles' leaves are filled."""
    for leaf in range(n_leaves + n_particles, 2 * n_leaves):
        queue[leaf] = VACANT
    for place in range(n_leaves - 1, 0, -1):
        queue[np.uint32(place)] = min(queue[np.uint32(2 * place)], queue[np.uint32(2 * place + 1)])


@part
def replace(queue: Queue, leaf: int, key: int) -> None:
    """Set a leaf, and replay its matches up to the final."""
    place = np.uint32(leaf)
    while place > 1:
        queue[place] = key
        key = min(key, queue[np.uint32(place ^ 1)])
        place = np.uint32(place >> 1)
    queue[1] = key


@part
def enter(queue: Queue, leaf: int, key: int) -> None:
    """Fill a vacant leaf. Only the final is a branch, so the CPU can run on with the old winner."""
    place = np.uint32(leaf)
    while place > 1:
        queue[place] = min(key, queue[place])
        place = np.uint32(place >> 1)
    if key < queue[1]:
        queue[1] = key
