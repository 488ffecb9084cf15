import jax
import numpy as np
from scipy.special import expit, softmax

from chestxai_jax.layers.second_order import SecondOrderPooling, WeightedCovariance


def covariance_by_the_equations(image, metric, bias):
    height, width, _ = image.shape
    f = np.array([pixel / max(np.linalg.norm(pixel), 1e-12) for row in image for pixel in row])
    q = f @ f.T  # eq. 1
    centre = q[np.ravel_multi_index((height // 2, width // 2), (height, width))]
    symmetric = (metric + metric.T) / 2
    rho = [
        row @ symmetric @ centre / max(np.linalg.norm(row) * np.linalg.norm(centre), 1e-12) for row in q
    ]  # eq. 2
    w = np.diag(softmax(rho + bias))  # eq. 3
    return f.T @ w @ w @ f  # eq. 5


def test_weighted_covariance_follows_equations_1_to_5():
    random = np.random.default_rng(0)
    x, params = (
        random.normal(size=(2, 3, 4, 5)),
        {"metric": random.normal(size=(12, 12)), "bias": random.normal(size=12)},
    )
    expected = [covariance_by_the_equations(image, **params) for image in x]
    np.testing.assert_allclose(WeightedCovariance().apply({"params": params}, x), expected, atol=1e-6)


def test_the_gate_follows_figure_3():
    random = np.random.default_rng(1)
    x, layer = random.normal(size=(2, 3, 3, 6)).astype(np.float32), SecondOrderPooling(width=4)
    shapes = jax.eval_shape(lambda: layer.init(jax.random.key(0), x, False))
    p = jax.tree.map(lambda s: random.normal(0.2, 0.5, s.shape), shapes["params"])
    stats = jax.tree.map(lambda s: random.uniform(0.1, 1, s.shape), shapes["batch_stats"])

    def normalise(values, name, index=slice(None)):
        standard = (values - stats[name]["mean"][index]) / np.sqrt(stats[name]["var"][index] + 1e-5)
        return standard * p[name]["scale"][index] + p[name]["bias"][index]

    def gated(image):
        reduced = np.maximum(normalise(image @ p["reduce"]["kernel"][0, 0], "reduce_norm"), 0)
        matrix = 9 * 4 * covariance_by_the_equations(reduced, **p["covariance"])
        hidden = np.concatenate([normalise(matrix[r], "row_norm", r) @ p["row_kernel"][r] for r in range(4)])
        return image * expit(np.maximum(hidden, 0.1 * hidden) @ p["expand"]["kernel"] + p["expand"]["bias"])

    actual = layer.apply({"params": p, "batch_stats": stats}, x, False)
    np.testing.assert_allclose(actual, [gated(image) for image in x], atol=1e-4)


def test_a_dead_feature_map_has_finite_gradients():
    x = np.zeros((1, 2, 2, 3), np.float32)
    variables = WeightedCovariance().init(jax.random.key(0), x)
    gradients = jax.grad(lambda v, x: WeightedCovariance().apply(v, x).sum(), (0, 1))(variables, x)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
