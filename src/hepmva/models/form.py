"""What every fitted form is: a frozen record of plain arrays that can score a matrix."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Inputs = NDArray[np.floating]

# The classes that a model file may name, by the kind written in the file.
FORM_CLASSES = {
    "boxes": "hepmva.models.cuts:Boxes",
    "committee": "hepmva.models.committee:Committee",
    "cuts": "hepmva.models.cuts:Cuts",
    "elementwise": "hepmva.models.elementwise:Elementwise",
    "middle-mean": "hepmva.models.middle:MiddleMean",
    "regions": "hepmva.models.joining:Regions",
    "side-by-side": "hepmva.models.joining:SideBySide",
    "forest": "hepmva.models.forest:Forest",
    "gaussian-process": "hepmva.models.kernel:GaussianProcess",
    "kernel-sum": "hepmva.models.kernel:KernelSum",
    "linear": "hepmva.models.linear:Linear",
    "network": "hepmva.models.network.forms:Network",
    "network.autoencoding": "hepmva.models.network.forms:Autoencoding",
    "network.branch": "hepmva.models.network.layers:Branch",
    "network.convolution": "hepmva.models.network.images:Convolution",
    "network.dense": "hepmva.models.network.layers:Dense",
    "network.embedding": "hepmva.models.network.layers:Embedding",
    "network.ensemble": "hepmva.models.network.forms:Ensemble",
    "network.maxout": "hepmva.models.network.layers:Maxout",
    "network.particle_sum": "hepmva.models.network.particles:ParticleSum",
    "network.pooling": "hepmva.models.network.images:Pooling",
    "network.recurrent": "hepmva.models.network.particles:Recurrent",
    "network.scaling": "hepmva.models.network.layers:Scaling",
    "network.upsampling": "hepmva.models.network.images:Upsampling",
    "pipeline": "hepmva.models.pipeline:Pipeline",
    "preparation": "hepmva.models.preparation:Preparation",
    "products": "hepmva.models.basis:Products",
    "formulas": "hepmva.models.basis:Formulas",
    "piecewise": "hepmva.models.piecewise:Piecewise",
    "neighbours": "hepmva.models.density:Neighbours",
    "kernel-density": "hepmva.models.density:KernelDensity",
    "shares": "hepmva.models.density:Shares",
}


@dataclass(frozen=True, eq=False)
class Form(ABC):
    """A fitted function of ``n_inputs`` numbers.

    Fields hold numeric arrays, numbers, text, None, other forms or tuples of these, so the model
    file needs no code per form. ``__post_init__`` raises `HepmvaError` if the arrays do not fit
    together: they may come from a damaged file, and kernels trust them.
    """

    n_inputs: int

    @abstractmethod
    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Score a float32 or float64 matrix in which NaN means missing.

        The shape is ``(n,)`` for one target or for two classes (the probability of the second),
        and ``(n, k)`` otherwise.
        """

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        """Return further per-row results by name, such as ``cluster`` or ``error``."""
        return {}
