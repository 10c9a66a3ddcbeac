"""A booster's parameter does what it does in its library, or is refused."""

from dataclasses import replace
from importlib.util import find_spec

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import mean_squared_error, roc_auc_score

from stacker import StackerError, models
from stacker.automl.search_spaces import space_for
from stacker.core import Column, Context, FoldData, Table, Target, Task
from stacker.models import CatBoost, LightGBM, XGBoost
from tests.samples import cross_fit, data

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(500, 3)).round(3), columns=list("abc")).assign(k=_rng.integers(0, 5, 500))
SIGNAL = (2 * X["a"] - X["b"] + (X["k"] == 2)).to_numpy()
NOISY = SIGNAL + _rng.normal(size=500)
TARGETS = {
    "numbers": (Task("regression"), 20 + NOISY),
    "counts": (Task("regression"), _rng.poisson(np.exp(1 + SIGNAL / 4)) + 1.0),
    "binary": (Task("binary", ("no", "yes")), 1.0 * (NOISY > 0)),
    "rare": (Task("binary", ("no", "yes")), 1.0 * (NOISY > 3.3)),
    "classes": (Task("multiclass", ("x", "y", "z")), 1.0 * np.digitize(NOISY, [-1, 2])),
}
TRAIN, VALID = np.arange(300), np.arange(300, 500)
# The libraries' own values for the defaults that stacker changes.
PLAIN = {
    LightGBM: {"colsample_bytree": 1.0, "subsample": 1.0, "reg_lambda": 0.0, "random_state": 0},
    XGBoost: {"colsample_bytree": 1.0, "subsample": 1.0},
    CatBoost: {"one_hot_max_size": 16, "max_ctr_complexity": 1, "random_state": 0, "depth": 3},
}


def cases(*rows):
    skip = pytest.mark.skipif(not find_spec("catboost"), reason="its extra is not installed")
    return [pytest.param(*row, marks=[skip] * (row[0] is CatBoost)) for row in rows]


def fit(model, kind, scale=1.0, weight=None, teacher=None, **context):
    """The fit on one fold, and its predictions for the validation rows."""
    task, y = TARGETS[kind]
    table = Table(X.to_numpy(np.float64), tuple(map(Column, X)), margin=teacher)
    target = Target(task, scale * y[:, None], weight)
    part = FoldData(table.take(TRAIN), target.take(TRAIN), table.take(VALID), target.take(VALID))
    done = model.fit([part], Context(**context))
    return done, done.predictors[0].predict(part.valid).squeeze()


def error(kind, predictions):
    """The validation loss, as a share of that of a constant."""
    task, y = TARGETS[kind]
    target = Target(task, y[VALID, None])
    return target.loss(predictions.reshape(200, -1)) / target.loss(np.tile(target.mean, (200, 1)))


def library(family, kind, params, **fitting):
    task, y = TARGETS[kind]
    if family is CatBoost:
        import catboost

        kinds = catboost.CatBoostClassifier, catboost.CatBoostRegressor
        params = {"verbose": 0, "allow_writing_files": False, "thread_count": 1} | params
    elif family is LightGBM:
        kinds, params = (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor), {"verbose": -1, "n_jobs": 1} | params
    else:
        kinds, params = (xgboost.XGBClassifier, xgboost.XGBRegressor), {"n_jobs": 1} | params
    return kinds[task.is_regression](**params).fit(
        X[:300], y[:300] if task.is_regression else y[:300].astype(int), **fitting
    )


def log_loss(y_true, margins):
    return expit(margins) - y_true, expit(margins) * expit(-margins)


def native_log_loss(margins, rows):
    return log_loss(rows.get_label(), margins)


@pytest.mark.parametrize(
    ("family", "kind", "params"),
    cases(
        (LightGBM, "numbers", {"min_data_in_leaf": 5, "num_leaves": 6, "lambda_l1": 2.0, "min_split_gain": 3.0}),
        (LightGBM, "numbers", {"objective": "huber", "alpha": 2.0}),
        (LightGBM, "numbers", {"objective": "quantile", "alpha": 0.9}),
        (LightGBM, "numbers", {"boosting_type": "goss"}),
        (LightGBM, "numbers", {"data_sample_strategy": "goss", "force_row_wise": True}),
        (LightGBM, "numbers", {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        (LightGBM, "numbers", {"monotone_constraints": [-1, 0, 0, 1], "interaction_constraints": [[0], [1, 3]]}),
        (LightGBM, "counts", {"objective": "tweedie", "tweedie_variance_power": 1.2}),
        (LightGBM, "counts", {"objective": "gamma"}),
        (LightGBM, "binary", {"boosting_type": "dart"}),
        (LightGBM, "rare", {"is_unbalance": True}),
        (LightGBM, "rare", {"scale_pos_weight": 5}),
        (LightGBM, "classes", {"class_weight": "balanced"}),
        (LightGBM, "classes", {"class_weight": {0: 3.0}, "objective": "multiclass", "num_class": 3}),
        (XGBoost, "numbers", {"tree_method": "exact", "gamma": 2.0, "reg_alpha": 1.0, "verbosity": 0}),
        (XGBoost, "numbers", {"tree_method": "approx", "grow_policy": "lossguide", "max_leaves": 5}),
        (XGBoost, "numbers", {"monotone_constraints": {"a": -1}, "interaction_constraints": [["a"], ["b", "k"]]}),
        (XGBoost, "numbers", {"objective": "reg:quantileerror", "quantile_alpha": 0.9}),
        (XGBoost, "counts", {"objective": "count:poisson"}),
        (XGBoost, "counts", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}),
        (XGBoost, "rare", {"scale_pos_weight": 5}),
        (CatBoost, "numbers", {"grow_policy": "Lossguide", "num_leaves": 5, "min_child_samples": 30}),
        (XGBoost, "classes", {"objective": "multi:softmax", "num_class": 3, "enable_categorical": True}),
        (CatBoost, "numbers", {"reg_lambda": 9, "max_bin": 16, "ignored_features": ["b"], "verbose": 0}),
        (CatBoost, "numbers", {"monotone_constraints": {"a": -1}, "feature_weights": {"b": 0.2}}),
        (CatBoost, "numbers", {"loss_function": "Quantile:alpha=0.9"}),
        (CatBoost, "rare", {"auto_class_weights": "Balanced"}),
        (CatBoost, "rare", {"scale_pos_weight": 5}),
        (CatBoost, "classes", {"class_weights": [3, 1, 1], "bootstrap_type": "Bernoulli", "subsample": 0.7}),
    ),
)
def test_it_predicts_what_the_library_does(family, kind, params):
    params = PLAIN[family] | {"n_estimators": 12, "learning_rate": 0.2} | params
    theirs, task = library(family, kind, params), TARGETS[kind][0]
    expected = theirs.predict(X[300:]) if task.is_regression else theirs.predict_proba(X[300:])[:, -task.n_outputs :]

    assert_allclose(fit(family(**params), kind)[1], expected.squeeze(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "kind", "pasted", "same"),
    cases(
        (LightGBM, "counts", {"loss": "poisson", "num_trees": 7}, {"objective": "poisson", "n_estimators": 7}),
        (
            LightGBM,
            "binary",
            {"verbose": 0, "nthread": -1, "device_type": "gpu", "task": "train", "metric": "None"},
            {},
        ),
        (LightGBM, "binary", {"n_iter": 500, "n_iter_no_change": 3}, {"early_stopping_rounds": 3}),
        (LightGBM, "numbers", {"mc": {"b": 1}}, {"monotone_constraints": "0,1,0,0"}),
        (LightGBM, "numbers", {"interaction_constraints": [["a"], ["k"]]}, {"interaction_constraints": "[0],[3]"}),
        (LightGBM, "rare", {"class_weight": {"yes": 4}}, {"class_weight": {0: 1, 1: 4}}),
        (XGBoost, "binary", {"verbose": 0, "tree_method": "gpu_hist", "device": "cuda", "gpu_id": 0}, {}),
        (XGBoost, "binary", {"objective": "binary:logitraw", "use_label_encoder": False}, {}),
        (XGBoost, "binary", xgboost.XGBClassifier().get_params(), {}),
        (XGBoost, "binary", {"eval_metric": ["error", "auc"]}, {"eval_metric": roc_auc_score}),
        (XGBoost, "numbers", {"eval_metric": "rmse"}, {"eval_metric": mean_squared_error}),
        (CatBoost, "binary", {"silent": True, "task_type": "GPU", "devices": "0", "metric_period": 50}, {}),
        (CatBoost, "binary", {"num_trees": 999, "od_type": "Iter", "od_wait": 3}, {"early_stopping_rounds": 3}),
        (XGBoost, "classes", xgboost.XGBClassifier().get_params(), {}),
        (CatBoost, "numbers", {"eval_metric": "R2"}, {}),
        (CatBoost, "rare", {"class_weights": {"yes": 4, "no": 1}}, {"scale_pos_weight": 4}),
    ),
)
def test_two_spellings_train_one_model(family, kind, pasted, same):
    quick = family(learning_rate=0.4, max_depth=3)
    first, second = (quick.with_params(**{k: v for k, v in each.items() if v is not None}) for each in (pasted, same))

    assert_allclose(fit(first, kind)[1], fit(second, kind)[1], atol=1e-6)


@pytest.mark.skipif(lightgbm.__version__.startswith("4.6"), reason="has no R2")
def test_lightgbm_maximises_r2():
    assert error("numbers", fit(LightGBM(metric="r2"), "numbers")[1]) < 0.3


def test_every_alias_of_lightgbm_replaces_its_parameter():
    for name, aliases in lightgbm.basic._ConfigAliases._get_all_param_aliases().items():
        for alias in aliases:
            assert list(LightGBM(**{name: 1}).with_params(**{alias: 2}).given.values()) == [2]
            assert LightGBM(**{alias: 2}).params == LightGBM(**{name: 2}).params


def test_tuning_leaves_alone_what_was_set_under_an_alias():
    optuna = pytest.importorskip("optuna")

    drawn = space_for(LightGBM(min_data_in_leaf=3, boosting="goss"), None)(optuna.create_study().ask())

    assert "num_leaves" in drawn
    assert not drawn.keys() & {"min_child_samples", "subsample"}


def asymmetric(y_true, y_pred):
    side = np.where(y_pred > y_true, 1.2, 1.0)
    return side * (y_pred - y_true), side


def poisson(y_true, margins):
    return np.exp(margins) - y_true, np.exp(margins)


def softmax_loss(margins, rows):
    proba = softmax(margins, axis=1)
    return proba - np.eye(3)[rows.get_label().astype(int)], 2 * proba * (1 - proba)


def native_auc(proba, rows):
    return "auc", roc_auc_score(rows.get_label(), proba), True


@pytest.mark.parametrize(
    ("family", "kind", "params", "most"),
    cases(
        *[(family, "binary", {"objective": log_loss}, 0.6) for family in (LightGBM, XGBoost)],
        *[(family, "binary", {"objective": native_log_loss}, 0.6) for family in (LightGBM, XGBoost)],
        *[(family, "classes", {"objective": softmax_loss}, 0.7) for family in (LightGBM, XGBoost)],
        *[(family, "numbers", {"objective": asymmetric}, 0.3) for family in (LightGBM, XGBoost)],
        *[(family, "counts", {"objective": poisson}, 0.7) for family in (LightGBM, XGBoost)],
        (LightGBM, "binary", {"metric": native_auc}, 0.7),
        (LightGBM, "binary", {"objective": "regression"}, 0.8),
        (LightGBM, "classes", {"objective": "multiclassova"}, 0.65),
        (LightGBM, "numbers", {"boosting_type": "dart", "num_leaves": 4}, 0.3),
        (LightGBM, "numbers", {"categorical_feature": ["k"]}, 0.3),
        (XGBoost, "numbers", {"objective": "reg:pseudohubererror", "huber_slope": 3}, 0.3),
        (XGBoost, "numbers", {"booster": "gblinear", "max_depth": None}, 0.25),
        (CatBoost, "counts", {"loss_function": "Poisson"}, 0.7),
        (CatBoost, "counts", {"objective": "Tweedie:variance_power=1.5", "eval_metric": "RMSE"}, 0.7),
        (CatBoost, "numbers", {"loss_function": "Huber:delta=2", "cat_features": ["k"]}, 0.3),
        (CatBoost, "numbers", {"loss_function": "RMSEWithUncertainty"}, 0.35),
        (CatBoost, "binary", {"eval_metric": "AUC", "custom_metric": ["F1"]}, 0.6),
        (CatBoost, "classes", {"eval_metric": "Accuracy", "subsample": 0.8}, 0.7),
        (CatBoost, "classes", {"loss_function": "MultiClassOneVsAll"}, 0.65),
    ),
)
def test_it_learns_in_the_targets_units(family, kind, params, most):
    predictions = fit(family(**{"learning_rate": 0.3, "max_depth": 3} | params), kind)[1]

    assert error(kind, predictions) < most
    if kind == "classes":
        assert_allclose(predictions.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("family", [LightGBM, XGBoost])
def test_a_function_that_takes_no_weights_is_weighted(family):
    def weighted(margins, rows):
        return [part * rows.get_weight() for part in native_log_loss(margins, rows)]

    weight = np.where(X["c"] > 0, 1.9, 0.1)
    first, second = (fit(family(n_estimators=5, objective=f), "binary", weight=weight)[1] for f in (log_loss, weighted))

    assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "params"),
    cases(
        (LightGBM, {"boosting_type": "dart", "num_leaves": 6}),
        (XGBoost, {"booster": "dart", "rate_drop": 0.1, "max_depth": 3}),
        (XGBoost, {"booster": "gblinear"}),
        (CatBoost, {"grow_policy": "Depthwise", "depth": 3}),
        (CatBoost, {"monotone_constraints": {"a": 1}, "model_shrink_rate": 0.01, "depth": 3}),
    ),
)
def test_a_model_that_cannot_be_cut_back_is_kept_as_it_was_at_the_chosen_round(family, params):
    model = family(learning_rate=0.5, early_stopping_rounds=5, **params)

    chosen, predictions = fit(model, "numbers")

    fixed = model.with_params(n_estimators=chosen.rounds, early_stopping_rounds=None)
    assert_allclose(predictions, fit(fixed, "numbers")[1], rtol=1e-6)
    assert predictions.mean() == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize("metric", ["auc", "aucpr", "error", "logloss"])
def test_xgboost_stops_on_its_eval_metric(metric):
    params = PLAIN[XGBoost] | {"n_estimators": 15, "learning_rate": 0.7, "eval_metric": metric}
    params |= {"early_stopping_rounds": 15}
    theirs = library(XGBoost, "binary", params, eval_set=[(X[300:], TARGETS["binary"][1][300:])], verbose=False)

    assert fit(XGBoost(**params), "binary")[0].rounds == theirs.best_iteration + 1


@pytest.mark.parametrize(
    ("family", "params"),
    cases(
        (LightGBM, {"scale_pos_weight": 30, "metric": "binary_logloss"}),
        (LightGBM, {"is_unbalance": True}),
        (LightGBM, {"class_weight": "balanced"}),
        (XGBoost, {"scale_pos_weight": 30}),
        (CatBoost, {"auto_class_weights": "Balanced"}),
    ),
)
def test_class_weights_do_not_stop_training_at_once(family, params):
    done, proba = fit(family(max_depth=2, **params), "rare")

    assert done.rounds > 10
    assert np.median(proba[TARGETS["rare"][1][VALID] == 1]) > 0.6


@pytest.mark.parametrize(
    ("family", "loss"), cases((LightGBM, "poisson"), (XGBoost, "reg:gamma"), (CatBoost, "Poisson"))
)
def test_margins_go_through_the_objectives_link(family, loss):
    teacher = 1 + np.exp(1 + SIGNAL / 4)[:, None]

    predictions = fit(family(objective=loss, n_estimators=1, learning_rate=1e-4), "counts", teacher=teacher)[1]

    assert_allclose(predictions, teacher[VALID, 0], rtol=1e-3)


def test_from_margins_takes_a_teacher_that_predicts_below_zero():
    task = data("regression")
    task = replace(task, target=replace(task.target, values=np.maximum(task.target.values - 20, 0)))
    teacher = models.Linear(knots=0, alpha=1.0)

    taught = cross_fit(task, models.FromMargins(LightGBM(objective="poisson", learning_rate=0.2), teacher))

    assert taught.record.score < cross_fit(task, teacher).record.score


@pytest.mark.parametrize(
    ("family", "loss"), cases((LightGBM, "tweedie"), (XGBoost, "count:poisson"), (CatBoost, "Poisson"))
)
def test_the_scale_of_the_target_does_not_matter(family, loss):
    model = family(learning_rate=0.3, max_depth=3, n_estimators=15)
    for absolute in (False, True):
        plain, predictions = fit(model, "numbers", absolute=absolute)
        for scale in (1e-9, 1e9):
            done, scaled = fit(model, "numbers", scale, absolute=absolute)
            assert error("numbers", scaled / scale) == pytest.approx(error("numbers", predictions), rel=0.1)
            assert done.curve[0][1] / plain.curve[0][1] in (pytest.approx(scale**p, rel=0.05, abs=0) for p in (1, 2))
    tiny, huge = (fit(model.with_params(objective=loss), "counts", scale)[1] / scale for scale in (1e-6, 1e9))
    assert_allclose(tiny, huge, rtol=1e-3)
    assert error("counts", tiny) < 0.75


@pytest.mark.parametrize(
    ("family", "params"),
    [
        (LightGBM, {"objective": "huber", "alpha": 1e7}),
        (LightGBM, {"reg_alpha": 1e8}),
        (XGBoost, {"min_split_loss": 3e15}),
    ],
)
def test_a_parameter_in_the_targets_units_stays_in_them(family, params, monkeypatch):
    monkeypatch.setitem(TARGETS, "large", (Task("regression"), 1e7 * NOISY))
    params = PLAIN[family] | {"n_estimators": 10, "learning_rate": 0.3} | params

    expected = library(family, "large", params).predict(X[300:])

    assert_allclose(fit(family(**params), "large")[1], expected, atol=1e3)


def test_a_wild_validation_target_does_not_end_training(monkeypatch):
    monkeypatch.setitem(TARGETS, "wild", (Task("regression"), np.r_[20 + NOISY[:-1], 1e9]))

    assert error("numbers", fit(LightGBM(), "wild", absolute=True)[1]) < 0.35


@pytest.mark.parametrize(
    ("family", "kind", "params", "message"),
    cases(
        (LightGBM, "binary", {"eta": 0.1, "learning_rate": 0.2}, "one parameter"),
        (LightGBM, "binary", {"metric": "accuracy"}, "no metric 'accuracy'"),
        (LightGBM, "binary", {"objective": "lambdarank"}, "not supported"),
        (LightGBM, "binary", {"callbacks": []}, "early_stopping_rounds"),
        (LightGBM, "binary", {"ignore_column": "0"}, "features.Drop"),
        (LightGBM, "binary", {"boosting": "goss", "bagging_fraction": 0.5}, "GOSS"),
        (LightGBM, "binary", {"class_weight": {"maybe": 2}}, "'no', 'yes'"),
        (LightGBM, "classes", {"objective": "regression"}, "multiclass task"),
        (LightGBM, "classes", {"is_unbalance": True}, "class_weight"),
        (LightGBM, "classes", {"num_classes": 4}, "num_class=4"),
        (LightGBM, "numbers", {"monotone_constraints": {"aa": 1}}, "Did you mean 'a'"),
        (LightGBM, "numbers", {"monotone_constraints": [0] * 5}, "5 values for 4"),
        (LightGBM, "numbers", {"monotone_constraints": {"k": 1}, "cat_feature": ["k"]}, "'k' is a category"),
        (XGBoost, "binary", {"max_dept": 3}, "Did you mean 'max_depth'"),
        (XGBoost, "binary", {"rate_drop": 0.1}, "with this booster"),
        (XGBoost, "binary", {"missing": -999}, "NaN"),
        (XGBoost, "binary", {"n_estimators": 0}, "above 0"),
        (XGBoost, "classes", {"scale_pos_weight": 3}, "binary task"),
        (CatBoost, "binary", {"dept": 3}, "Did you mean 'depth'"),
        (CatBoost, "binary", {"od_pval": 0.01}, "early_stopping_rounds"),
        (CatBoost, "binary", {"loss_function": log_loss}, "calc_ders_range"),
    ),
)
def test_what_cannot_be_honoured_is_refused(family, kind, params, message):
    with pytest.raises(StackerError, match=message):
        fit(family(**params), kind)


@pytest.mark.parametrize(
    ("family", "params"),
    cases((LightGBM, {"metric": "auc"}), (XGBoost, {"eval_metric": "auc"}), (CatBoost, {"eval_metric": "AUC"})),
)
def test_a_fold_without_a_class_or_without_weight_leaves_the_round_to_the_others(family, params):
    task, y = TARGETS["binary"]
    table, target = Table.of_numbers(X.to_numpy()), Target(task, y[:, None])
    whole = FoldData(table.take(TRAIN), target.take(TRAIN), table.take(VALID), target.take(VALID))
    negative = VALID[y[VALID] == 0]
    one_class = replace(whole, valid=table.take(negative), valid_target=target.take(negative))
    weightless = replace(whole, valid_target=replace(whole.valid_target, weight=np.zeros(200)))
    model = family(learning_rate=0.3, max_depth=2, **params)

    alone, together = (model.fit(parts, Context()) for parts in ([whole], [one_class, weightless, whole]))

    assert_array_equal(together.predictors[2].predict(table), alone.predictors[0].predict(table))


def test_catboost_takes_a_label_that_a_fold_never_sees():
    pytest.importorskip("catboost")
    task = data("multilabel")
    values = np.column_stack([task.target.values[:, 0], np.arange(300) == 7])

    outcome = cross_fit(replace(task, target=replace(task.target, values=values)), CatBoost(n_estimators=20, eta=0.3))

    assert roc_auc_score(values[:, 0], outcome.oof[:, 0]) > 0.9
    assert outcome.oof[:, 1].mean() < 0.1
