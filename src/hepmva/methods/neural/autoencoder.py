"""Autoencoders: a non-linear projection, and an anomaly score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.building import Builder
from hepmva.methods.neural.cnn import ImageNetwork
from hepmva.methods.neural.inputs import fit_front
from hepmva.methods.neural.lessons import Rows
from hepmva.methods.neural.options import COUNT, check_sizes, sizes
from hepmva.models.form import Floats, Form
from hepmva.models.network import Autoencoding
from hepmva.models.pipeline import pipeline


@dataclass(eq=False, repr=False, kw_only=True)
class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ImageNetwork):
    """Learns to reproduce its standardised inputs through a narrow layer, the code.

    It is convolutional if ``X`` holds images, and dense otherwise. The decoder mirrors the encoder.
    A saved model's score is the code, and its extra ``anomaly`` is `anomaly_score`.
    docs/networks.md lists every option.

    Args:
        n_components: the size of the code.
    """

    n_components: int = field(default=2, kw_only=False)
    hidden_layer_sizes: int | Sequence[int] = (64, 32)
    activation: str = "silu"

    _needs_block: ClassVar[bool] = False
    _batch_sizes: ClassVar[tuple[int, int]] = (64, 128)
    _parameter_constraints: ClassVar[dict[str, Any]] = {"n_components": [COUNT]}

    def check_options(self) -> None:
        super().check_options()
        check_sizes("n_components", self.n_components)

    def transform(self, X: ArrayLike) -> Floats:
        """Return each row's code."""
        return self._score(X).reshape(-1, self._n_features_out)

    def anomaly_score(self, X: ArrayLike) -> Floats:
        """Return the mean squared error with which each row's standardised inputs come back."""
        matrix = self._matrix(X)
        return self.form_.extras(matrix, self.n_jobs)["anomaly"]

    def _train(self, events: Events) -> Form:
        image = self._block_columns()
        if image is not None and image.size < events.X.shape[1]:
            raise HepmvaError("A convolutional autoencoder takes images alone. Drop other columns.")
        front = fit_front(events, "standard", image)
        X = front.apply(events.X, self.n_jobs)
        rows = Rows(X, X, events.weights.astype(np.float32), X[:, :0])
        self._n_features_out = int(self.n_components)
        [layers] = self._teach(events, rows, "squared_error")
        code = self._n_encoding_layers
        return pipeline(front.preparation, Autoencoding(X.shape[1], layers[:code], layers[code:]))

    def _untrained(self, builder: Builder, rows: Rows) -> Layers:
        stages = () if self.block_ is None else self._stages(builder)
        n_flat = stages[-1].n_outputs if stages else rows.X.shape[1]
        hidden, n_code = sizes(self.hidden_layer_sizes), self._n_features_out
        inward = builder.hidden(n_flat, hidden)
        encoder = (*stages, *inward, builder.linear((n_flat, *hidden)[-1], n_code))
        self._n_encoding_layers = len(encoder)
        if stages:
            outward = builder.hidden(n_code, (*hidden[::-1], n_flat))
            return (*encoder, *outward, *builder.mirrored(stages, int(self.kernel_size)))
        last = builder.output((*hidden, n_code)[0], np.zeros(n_flat))
        return (*encoder, *builder.hidden(n_code, hidden[::-1]), last)
