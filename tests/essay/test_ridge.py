import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from ptr.utils.linear_models import fit_ridge_regression


@pytest.mark.parametrize("shape", [(40, 5), (8, 20)])
def test_ridge_regression_equals_scikit_learn(shape):
    generator, penalties = np.random.default_rng(0), [0.1, 3, 100]
    features = generator.normal(size=shape)
    targets = features[:, 0] + generator.normal(size=len(features))
    weights, bias = fit_ridge_regression(features, targets, penalties)
    expected = RidgeCV(penalties).fit(features, targets)
    np.testing.assert_allclose([*weights, bias], [*expected.coef_, expected.intercept_], atol=1e-8)
