"""Images and particle lists, and autoencoders."""

import awkward as ak
import numpy as np
import pytest
from methods.settings import QUICK
from numpy.testing import assert_allclose, assert_array_equal

import hepmva
from hepmva import HepmvaError
from hepmva.methods.neural.blueprint import Blueprint, to_vector
from hepmva.methods.neural.building import Builder
from hepmva.methods.neural.engine.losses import Objective
from hepmva.methods.neural.engine.runtime import Program, find_device
from hepmva.methods.neural.lessons import Rows
from hepmva.models.network import Branch, ParticleSum, Recurrent
from hepmva.models.network.layers import outputs

SMALL = {"hidden_layer_sizes": (16,), "max_iter": 15, "learning_rate_init": 0.01}


def tracks(n=600):
    """Return 8 x 24 images with a short line somewhere: upright for class 1, else lying."""
    rng = np.random.default_rng(0)
    images, y = rng.exponential(0.05, (n, 8, 24)), np.arange(n) % 2
    rows, columns = rng.integers(6, size=n), rng.integers(22, size=n)
    for step in range(3):
        images[np.arange(n), rows + step * y, columns + step * (1 - y)] += 1
    return images, y


def jets(n=1500):
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 8, n)
    return ak.Array({name: ak.unflatten(rng.normal(size=counts.sum()), counts) for name in "ab"})


def reloaded(estimator, folder):
    hepmva.save(estimator, folder / "model.mva")
    return hepmva.load(folder / "model.mva")


def test_jax_and_numpy_run_the_same_forward_pass():
    builder = Builder("maxout", 0)
    image = builder.image_stages((5, 7, 2), [3], 3, "max", 2)
    image += builder.image_stages(image[-1].output_shape, [2], 3, "average", 2)
    parts = [
        (*image, *builder.mirrored(image, 3)),
        (ParticleSum(12, 3, builder.hidden(2, [4])),),
        (Recurrent(12, 3, (builder.linear(2, 6),), builder.weights(2, 6), np.ones(6)),),
    ]
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(9, 70)) * rng.integers(2, size=(9, 70))).astype(np.float32)
    stacks = [(Branch(70, part),) for part in parts]
    objectives = tuple(Objective(Blueprint.of(layers), "huber") for layers in stacks)
    vectors = list(map(to_vector, stacks))

    def forward(objectives, vectors, x):
        return [
            o.margins(o.blueprint.split(v), x) for o, v in zip(objectives, vectors, strict=True)
        ]

    results = Program(forward, objectives, find_device("cpu"))(vectors, X)
    for found, layers in zip(results, stacks, strict=True):
        assert_allclose(found, outputs(layers, X), atol=1e-5)


def test_the_hand_written_gradients_equal_finite_differences():
    builder, rng = Builder("tanh", 0), np.random.default_rng(0)
    stages = builder.image_stages((5, 7, 1), [8, 3], 3, "max", 2)
    layers = (*stages, builder.linear(stages[-1].n_outputs, 1))
    X = rng.normal(size=(4, 35)).astype(np.float32)
    rows = Rows(X, np.zeros((4, 1), np.float32), np.ones(4, np.float32), X[:, :0])
    blueprint, vector = Blueprint.of(layers), to_vector(layers)
    objective = Objective(blueprint, "squared_error")
    program = Program(Objective.loss_and_gradient, objective, find_device("cpu"))

    def loss(step):
        return np.square(outputs(blueprint.layers(vector + step), X)).sum() / 2

    expected = [(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(len(vector))]
    assert_allclose(program(vector, rows, np.float32(0))[1], expected, atol=1e-4)


def test_a_cnn_finds_a_shape_anywhere_and_shows_how(tmp_path):
    images, y = tracks()
    cnn = hepmva.CNNClassifier(**SMALL, filters=(4,), pool_size=4).fit(images[:400], y[:400])
    assert cnn.score(images[400:], y[400:]) > 0.9
    model, scores = reloaded(cnn, tmp_path), cnn.predict_proba(images)[:, 1]
    assert_array_equal(model.predict(images), scores)
    assert_array_equal(model.predict(images[7:8].reshape(1, -1)), scores[7:8])
    for scorer in (model.predict, cnn.predict):
        with pytest.raises(HepmvaError, match="shape"):
            scorer(images.transpose(0, 2, 1))
    _, filters, convolved, favourites, correlations = cnn.pictures()
    assert np.shape(filters.values) == (4, 3, 3)
    assert np.shape(convolved.values) == (5, 8, 24)
    assert np.shape(favourites.values) == (15, 8, 24)
    expected = np.corrcoef(images[:400, 2, 5], scores[:400])[0, 1]
    assert correlations.values[0, 2, 5] == pytest.approx(expected)


def test_image_columns_are_channels_and_other_columns_join_them(tmp_path):
    images, _ = tracks()
    table = {"ecal": images, "pt": np.linspace(0, 1, 600), "hcal": images[::-1] ** 2}
    target = table["pt"] + images[:, :, :12].max(axis=(1, 2))
    options = SMALL | {"filters": (4,), "pooling": "average", "activation": "maxout"}
    cnn = hepmva.CNNRegressor(**options).fit(table, target)
    assert cnn.block_.columns.shape == (8, 24, 2)
    assert cnn.score(table, target) > 0.7
    model = reloaded(cnn, tmp_path)
    assert_array_equal(model.predict(ak.Array(table)), cnn.predict(table))
    for scorer in (model.predict, cnn.predict):
        with pytest.raises(HepmvaError, match="hcal"):
            scorer(table | {"hcal": images[:, :, :23]})


def test_deep_sets_ignore_the_order(tmp_path):
    table = jets()
    y = ak.to_numpy(ak.sum(table.a * table.b, axis=1) > 0)
    fitted = hepmva.DeepSetsClassifier(**SMALL).fit(table, y)
    assert fitted.score(table, y) > 0.85
    scores = fitted.predict_proba(table)[:, 1]
    backwards = {name: table[name][:, ::-1] for name in "ba"}
    assert_allclose(fitted.predict_proba(backwards)[:, 1], scores, atol=1e-12)
    assert_array_equal(reloaded(fitted, tmp_path).predict(table), scores)
    assert_array_equal(fitted.predict_proba(table[5:6])[:, 1], scores[5:6])


def test_a_gru_learns_the_order_from_jagged_or_padded_lists():
    table = jets()
    padded = np.dstack([ak.pad_none(table[name], 8).to_numpy().filled(np.nan) for name in "ab"])
    y = padded[:, 0, 0] > padded[:, 1, 0]
    jagged = hepmva.RNNClassifier(**SMALL, state_size=8).fit(table, y)
    assert jagged.score(table, y) > 0.93
    from_array = hepmva.RNNClassifier(**SMALL, state_size=8).fit(padded, y)
    assert from_array.score(padded, y) > 0.93


@pytest.mark.parametrize(
    ("estimator", "X", "message"),
    [
        (hepmva.CNNClassifier(), np.eye(4), "needs an image"),
        (hepmva.RNNClassifier(), np.eye(4), "needs a list"),
        (hepmva.CNNClassifier(image_shape=(3, 3)), np.eye(4), "needs 9 columns"),
        (hepmva.CNNClassifier(kernel_size=4), np.ones((4, 5, 5)), "odd"),
        (hepmva.CNNClassifier(), {"image": ak.Array([[[1]], [[1, 2]]] * 2)}, "differs in size"),
        (
            hepmva.DeepSetsClassifier(),
            {"jet": ak.Array([[1], []] * 2), "muon": ak.Array([[1]] * 4)},
            "different collections",
        ),
    ],
)
def test_input_of_the_wrong_kind_is_explained(estimator, X, message):
    with pytest.raises(HepmvaError, match=message):
        estimator.fit(X, [0, 1, 0, 1])


def test_an_autoencoder_follows_a_curve_that_pca_cannot(tmp_path):
    t = np.random.default_rng(0).uniform(-1, 1, 2000)
    X = np.column_stack([t, t**2, t**3])
    fitted = hepmva.Autoencoder(1, **QUICK["Autoencoder"]).fit(X)
    unexplained_by_pca = 1 - hepmva.PCA(1).fit(X).explained_variance_ratio_[0]
    assert fitted.anomaly_score(X).mean() < 0.1 * unexplained_by_pca
    assert fitted.anomaly_score([[0, 0.8, 0]]) > fitted.anomaly_score(X).max()
    model = reloaded(fitted, tmp_path)
    assert_array_equal(model.predict(X), fitted.transform(X)[:, 0])
    assert_array_equal(model.extras(X)["anomaly"], fitted.anomaly_score(X))


def test_a_convolutional_autoencoder_flags_an_unusual_image():
    rows, columns = np.mgrid[:5, :7]
    centres = np.random.default_rng(0).uniform(1, 5, (600, 1, 1))
    images = np.exp(-((rows - 2) ** 2) - (columns - centres) ** 2)
    fitted = hepmva.Autoencoder(**SMALL, filters=(4,)).fit(images)
    assert fitted.anomaly_score(images).mean() < 0.2
    assert fitted.anomaly_score(np.roll(images, 2, axis=1)).min() > 1
