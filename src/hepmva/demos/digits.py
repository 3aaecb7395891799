"""The 1,797 handwritten digits of 8 x 8 pixels that come with scikit-learn.

They are from E. Alpaydin and C. Kaynak's set in the UCI Machine Learning Repository (CC BY 4.0).
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from hepmva.demos.files import write_events
from hepmva.study.schema import Study


def write_input(path: Path) -> None:
    digits = load_digits()
    write_events(path, {"image": digits.images, "digit": digits.target.astype(np.int32)})


def study(path: Path) -> Study:
    return Study(
        title="Ten handwritten digits",
        table=path,
        target="digit",
        task="classification",
        images=["image"],
        event="event",
        projections=["pca", "autoencoder"],
        methods={"cnn": {"learning_rate_init": 0.003}, "fisher": {}},
    )
