"""Tuning with Optuna. The store keeps the trials, so a study resumes where it stopped."""

from dataclasses import replace
from statistics import median
from typing import Any

import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.samplers import TPESampler
from optuna.trial import TrialState, create_trial

from stacker.automl.budget import Limits
from stacker.automl.search_spaces import space_for
from stacker.core import StackerError, log
from stacker.engine.session import Job, Session
from stacker.engine.spec import Spec
from stacker.leaderboard.naming import name_for
from stacker.leaderboard.ranking import leaderboard
from stacker.store import keys

# These first trials are drawn at random, and never pruned.
_STARTUP_TRIALS = 6


class Study:
    """An Optuna study whose trials are jobs. A trial gets all folds only if it reaches the median on the first."""

    def __init__(self, session: Session, spec: Spec, space: Any, name: str, deadline: float | None) -> None:
        self.session, self.spec, self.name, self.deadline = session, spec, name, deadline
        self.space = space_for(spec.model, space)
        self.topic = keys.study_key(spec.key(session.data, session.device), space, name)
        self.sign = session.data.metric.sign
        store, saved = session.store, session.store.note(self.topic) or {}
        # A trial that read a file or a variable which has since changed says nothing of today's model.
        trials: list[dict[str, Any]] = [t for t in saved.get("trials", []) if not t["key"] or store.finished(t["key"])]
        is_current = all(store.reusable(trial["key"]) for trial in trials if trial["key"])
        self.asked: int = saved.get("asked", 0) if is_current else 0
        self.trials = trials if is_current else []
        self.running: dict[Job, tuple[optuna.Trial, dict[str, Any]]] = {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A resumed study needs a new seed, or it would draw its first trials again.
        sampler = TPESampler(n_startup_trials=_STARTUP_TRIALS, seed=session.seed + self.asked, constant_liar=True)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in self.trials:
            self._recall(trial)

    def _recall(self, trial: dict[str, Any]) -> None:
        spaces = {name: json_to_distribution(text) for name, text in trial["distributions"].items()}
        state, value = TrialState[trial["state"]], trial["value"]
        self.study.add_trial(create_trial(state=state, value=value, params=trial["params"], distributions=spaces))
        if trial["key"] and trial["name"] not in self.session.store.aliases():
            self.session.store.name(trial["name"], trial["key"])

    def start(self) -> bool:
        """Start the next trial, unless the space seems to hold nothing new."""
        tried = [entry["params"] for entry in (*self.trials, *(entry for _, entry in self.running.values()))]
        for _ in range(30):
            trial = self.study.ask()
            params = self.space(trial)
            if trial.params not in tried:
                break
            self.study.tell(trial, state=TrialState.PRUNED)
        else:
            return False
        self.asked += 1
        distributions = {name: distribution_to_json(value) for name, value in trial.distributions.items()}
        entry = {"name": f"{self.name}_{self.asked:03}", "params": trial.params, "distributions": distributions}
        spec = replace(self.spec, model=self.spec.model.with_params(**params))
        self._run(spec, trial, entry, len(self.session.data.splits.pairs) > 2 and len(tried) >= _STARTUP_TRIALS)
        return True

    def _run(self, spec: Spec, trial: optuna.Trial, entry: dict[str, Any], is_probe: bool) -> None:
        job = self.session.start(spec, None if is_probe else entry["name"], deadline=self.deadline, study=self.name)
        self.running[job] = trial, entry

    def tell(self, job: Job) -> None:
        """Take a finished job. If its first fold is good enough, its trial goes on with all folds."""
        trial, entry = self.running.pop(job)
        record = job.record
        if job.mistake:
            raise job.mistake
        if record.score is None:
            state = TrialState.FAIL
        elif job.name:
            state, entry["first_fold"] = TrialState.COMPLETE, entry.get("first_fold", record.fold_scores[0])
        else:
            state, entry["first_fold"] = TrialState.PRUNED, record.score
            others = [self.sign * t["first_fold"] for t in self.trials if t.get("first_fold") is not None]
            if not others or self.sign * record.score >= median(others):
                return self._run(job.spec, trial, entry, is_probe=False)
        value = self.sign * record.score if state == TrialState.COMPLETE and record.score is not None else None
        self.study.tell(trial, value, state)
        self.trials.append(entry | {"state": state.name, "value": value, "key": None if value is None else record.key})
        self.session.store.keep_note(self.topic, {"asked": self.asked, "trials": self.trials})


def tune(session: Session, spec: Spec, limits: Limits, space: Any, name: str | None) -> str:
    """Run trials side by side, one core each, and return the best one's name."""
    name = name_for(name, spec.model.family, (spec.model, spec.features, space))
    end = session.clock.now() + limits.seconds
    study = Study(session, spec, space, name, None if limits.budget is None else end)
    topic = f"{study.topic}-seconds"
    # A rerun of a recipe does not spend its budget again.
    spent = limits.trials is None and limits.seconds <= (session.store.note(topic) or 0) and study.trials
    try:
        while not spent:
            while len(study.running) < min(session.workers.size, limits.max_trials - len(study.trials)):
                if session.clock.now() > end - 0.05 * min(limits.seconds, 1e6) or not study.start():
                    break
            if not study.running:
                break
            for job in study.running:
                job.limit = end + 2 + 0.05 * limits.seconds
            for job in session.wait(list(study.running)):
                study.tell(job)
                if job.name and job.record.score is not None:
                    log.info("%s: %s %.5f", job.name, session.data.metric.name, job.record.score)
    finally:
        session.stop(list(study.running))
    if study.deadline and not spent:
        session.store.keep_note(topic, limits.seconds)
    finished = {trial["key"] for trial in study.trials}
    for row in leaderboard(session.store):
        if row["key"] in finished:
            return str(row["name"])
    raise StackerError(f"No trial of {name!r} finished. See why on the leaderboard, or give it a larger budget.")
