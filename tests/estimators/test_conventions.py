from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_sample_weight_equivalence_on_dense_data,
    parametrize_with_checks,
)

from stacker import StackerClassifier, StackerRegressor, blends

ESTIMATORS = [
    StackerClassifier([("linear", LogisticRegression())], cv=2, n_jobs=1),
    StackerRegressor([("linear", Ridge())], cv=2, n_jobs=1),
]

EXPECTED_FAILURES = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "Weights enter every loss and score, but only their ratios count: scaling and penalties go by rows.",
)


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda estimator: EXPECTED_FAILURES)
def test_the_estimators_keep_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_column_names_are_checked_as_scikit_learn_checks_them():
    for estimator in ESTIMATORS:
        check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_weights_equal_repeated_rows_where_nothing_is_scaled_or_penalised_by_rows():
    estimator = StackerRegressor([make_pipeline(LinearRegression())], blend=blends.Mean(), n_jobs=1)
    check_sample_weight_equivalence_on_dense_data("StackerRegressor", estimator)
