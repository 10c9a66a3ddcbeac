"""`code()`, run in a new workspace, makes the candidate again."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stacker import Folds, blends, features, models
from stacker.analysis.scripts import script
from stacker.parallel.threads import thread_workers
from tests import samples

BOOSTER = models.LightGBM(n_estimators=10, learning_rate=0.3, num_leaves=4)


def run(code, comp):
    exec(code, scope := {"comp": comp})
    return scope["candidate"]


def test_a_deep_stack_with_awkward_names(compete):
    train, test = (frame.rename(columns={"a": 'it\'s\n"a"'}) for frame in samples.frames("regression")[:2])
    comp, limit = compete(train, test, seed=5), 21.5
    richer = comp.with_features(lambda rows: rows.assign(square=rows["b"] ** 2))
    teacher = comp.train(models.Linear(), [features.Drop("city")], name="teacher")
    members = [
        comp.train(models.FromMargins(BOOSTER, teacher), name="a*'\\"),
        richer.train(models.Seeds(BOOSTER, 2), [features.TargetEncode("city")], refit=0.5),
        comp.train(models.TransformTarget(models.ExtraTrees(n_estimators=3), np.log, np.exp), seed=9),
        comp.add("theirs", teacher.oof + 0.1, teacher.test + 0.1, trust=True),
    ]
    comp.train(models.KNN(), name="teacher")
    gated = comp.blend(blends.FWLS(meta=['it\'s\n"a"', teacher]), members, name="gated")
    final = comp.blend(blends.Mean([2, 1]), [gated, members[0]]).map(lambda p: np.minimum(p, limit), name="final")
    again = run(final.code(), compete(train, test))
    assert (again.name, again.score) == ("final", final.score)
    assert_allclose(again.test, final.test)


def test_run_in_its_own_workspace_it_trains_nothing_and_moves_no_name(compete):
    train, test, _ = samples.frames("binary")
    comp = compete(train.assign(t=train["id"]), test.assign(t=test["id"]), folds=Folds(3, time="t"))
    old = comp.train(BOOSTER, name="lgb", refit=False)
    blend = comp.blend(blends.Linear(), [old, comp.train(models.Linear())])
    new = comp.train(models.KNN(), name="lgb")
    assert run(old.code(), comp).record.created == old.record.created
    assert run(blend.code(), comp).score == blend.score
    assert comp["lgb"].ref == new.ref


def test_a_blend_of_auto_does_not_see_the_columns_that_its_steps_drop(compete):
    train, test, _ = samples.frames("regression")
    comp = compete(train, test)
    comp.auto("5m", include={"ridge": models.Linear(), "knn": models.KNN()}, exclude="*", features=features.Drop("b"))
    assert run(comp["blend_mean"].code(), compete(train, test)).score == comp["blend_mean"].score


def threads_as_prediction(frame, y, threads):
    return lambda rows: np.full(len(rows), threads)


def test_each_fold_gets_the_threads_that_it_had(compete):
    comp, new = (compete(*samples.frames("regression")[:2], jobs=thread_workers(2)) for _ in range(2))
    shared = comp.train_all({"shared": models.Function(threads_as_prediction), "last": models.Linear()})[0]
    assert set(shared.oof) == set(run(shared.code(), new).oof) == {1}
    assert set(new.train(models.Function(threads_as_prediction), seed=1).oof) == {1, comp.opened.session.cores}


def test_comments_say_that_a_fit_was_cut_short_or_failed(compete):
    comp = compete(*samples.frames()[:2])
    record = comp.train(BOOSTER, name="lgb").record
    assert "# The clock cut it short after 10 rounds" in script(comp.store, "lgb", replace(record, cut_short=True))
    code = script(comp.store, "lgb", replace(record, error="Oh\x00\x0cno()", score=None))
    assert run(code, comp).score == record.score


def test_records_without_code_are_written_from_their_specs_and_parameters(compete, monkeypatch):
    train, test, _ = samples.frames("binary")
    with monkeypatch.context() as patch:
        patch.setattr("stacker.engine.session.code_of_spec", lambda *_: None)
        patch.setattr("stacker.engine.blend_jobs._code", lambda *_: None)
        comp = compete(train, test)
        members = [comp.train(BOOSTER, [features.Count("city")], seed=4), comp.train(models.Linear())]
        meta = blends.FWLS(meta=["a", members[1], features.Count("city")])
        final = comp.blend(blends.AnyBlend(BOOSTER), [comp.blend(meta, members), members[0]])
    assert final.record.code is None
    assert run(comp[final.name].code(), compete(train, test)).score == pytest.approx(final.score)
