"""Making MLflow's runs match a store. Every step compares before it writes, so a sync can be cut off anywhere."""

import math
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from stacker.leaderboard.blend_weights import BlendResolver
from stacker.leaderboard.standing import Standing, standings
from stacker.parallel.child_loop import keep_alive
from stacker.store import Alias, Record, Store
from stacker.tracking import database
from stacker.tracking.artifacts import write_artifacts
from stacker.tracking.destination import NOTE, Destination
from stacker.tracking.views import (
    DESCRIPTION,
    FILES,
    KEY,
    WEIGHT,
    RunLinks,
    View,
    candidate_view,
    experiment_tags,
    study_key,
    study_view,
)

# A run's key and name.
RunKey = tuple[str, str]


class Mirror:
    """One store's experiment. It remembers what it wrote, and reads MLflow again only if that may be wrong."""

    def __init__(self, folder: Path, destination: Destination) -> None:
        self.store, self.destination = Store(folder), destination
        self.client = MlflowClient(destination.uri)
        self.writer = uuid.uuid4().hex
        self.experiment = ""
        self.runs: dict[RunKey, str] = {}
        self.shown: dict[str, View] = {}
        self.fetched: dict[str, Run] = {}

    def sync(self) -> None:
        with FileLock(self.store.folder / "mlflow.lock"):
            entries, note = self.store.entries(), self.store.note(NOTE) or {}
            stamp = self.destination.stamp(self.store, entries, standing := standings(self.store))
            self.store.keep_note(NOTE, note | {"stamp": None, "writer": None})
            wrote_last = note.get("writer") == self.writer
            if not wrote_last or self.client.get_experiment(self.experiment).lifecycle_stage != "active":
                self._read()
            self._write(entries, standing)
            self.store.keep_note(NOTE, {"stamp": stamp, "writer": self.writer, "experiment": self.experiment})

    def _read(self) -> None:
        """Forget what was written, and read the experiment's runs."""
        self.experiment = self._find_experiment()
        search = partial(self.client.search_runs, [self.experiment], run_view_type=ViewType.ALL)
        pages = [search()]
        while pages[-1].token:
            pages.append(search(page_token=pages[-1].token))
        self.fetched = {run.info.run_id: run for page in pages for run in page if KEY in run.data.tags}
        self.runs = {(run.data.tags[KEY], run.info.run_name): run_id for run_id, run in self.fetched.items()}
        self.shown = {}

    def _find_experiment(self) -> str:
        """The id of the store's experiment, which is created, restored or relocated as needed."""
        about, key = self.store.about, self.store.key
        location = database.artifact_location(self.destination, key) if self.destination.is_file else None
        found = self.client.search_experiments(ViewType.ALL, filter_string=f"tags.`{KEY}` = '{key}'")
        if not found:
            name = str(about["name"])[:200]
            # Databricks takes only an absolute path as a name.
            name = f"/Shared/{name}" if self.destination.address.startswith("databricks") else name
            if self.client.get_experiment_by_name(name):
                name = f"{name} ({about['metric']}, {about['n_folds']} folds, {key[:6]})"
            return self.client.create_experiment(name, location, experiment_tags(key, about))
        experiment = found[0]
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        for name, value in experiment_tags(key, about).items():
            if experiment.tags.get(name) != value:
                self.client.set_experiment_tag(experiment.experiment_id, name, value)
        if location and experiment.artifact_location != location:
            database.relocate(self.destination, experiment.experiment_id, experiment.artifact_location, location)
        return experiment.experiment_id

    def _write(self, entries: dict[str, tuple[Alias, Record]], standing: dict[str, Standing]) -> None:
        about, trials = self.store.about, defaultdict[str, dict[str, Record]](dict)
        for name, (_, record) in entries.items():
            if record.study:
                trials[record.study][name] = record
        studies = {(study_key(name), f"{name} (study)"): study_view(some, about) for name, some in trials.items()}
        starts = {(record.key, name): record.created - record.seconds for name, (_, record) in entries.items()}
        self._place({run_key: view.start for run_key, view in studies.items()} | starts)
        by_key = {key: self.runs[key, name] for key, name in reversed([*studies, *starts])}
        links = RunLinks(self.experiment, by_key, BlendResolver(self.store))
        for run_key, view in studies.items():
            self._show(self.runs[run_key], view, None)
        for name, (alias, record) in entries.items():
            view = candidate_view(alias, record, about, links, standing.get(name, Standing()))
            attach = partial(write_artifacts, store=self.store, alias=alias, record=record, links=links)
            self._show(self.runs[record.key, name], view, attach)

    def _place(self, starts: dict[RunKey, float]) -> None:
        """Give each key and name a run: its own, one renamed, or a new one. Other workspaces' runs are left alone."""
        spare = {run_key: run_id for run_key, run_id in self.runs.items() if run_key not in starts}
        for (key, name), start in starts.items():
            if (key, name) in self.runs:
                continue
            if same := [run_key for run_key in spare if run_key[0] == key]:
                old = max(same, key=lambda run_key: run_key[1].startswith(name) or name.startswith(run_key[1]))
                run_id = spare.pop(old)
                self._revive(run_id)
                self.client.update_run(self.runs.pop(old), name=name)
            else:
                run = self.client.create_run(self.experiment, int(start * 1000), {KEY: key}, name)
                self.fetched[run_id := run.info.run_id] = run
            self.runs[key, name] = run_id
            keep_alive()
        for (key, _), run_id in spare.items():
            if self.store.record(key) and self._fetch(run_id).info.lifecycle_stage == "active":
                self.client.delete_run(run_id)
                self.shown.pop(run_id, None)

    def _fetch(self, run_id: str) -> Run:
        return self.fetched.pop(run_id, None) or self.client.get_run(run_id)

    def _revive(self, run_id: str) -> Run:
        """Fetch a run, and restore it if it was deleted."""
        if (run := self._fetch(run_id)).info.lifecycle_stage == "deleted":
            self.client.restore_run(run_id)
        return run

    def _show(self, run_id: str, view: View, attach: Callable[[Path], None] | None) -> None:
        """Log what a run lacks of a view. `attach` writes its artifacts to a folder."""
        if self.shown.get(run_id) == view:
            return
        run = self._revive(run_id)
        logged, unfinished = run.data, run.info.status == "RUNNING"
        if attach and logged.tags.get(FILES) != view.tags[FILES]:
            with tempfile.TemporaryDirectory() as folder:
                attach(Path(folder))
                self.client.log_artifacts(run_id, folder)
        # Once a run has a description it is the user's to edit.
        wanted = {name: value for name, value in view.tags.items() if name != DESCRIPTION or name not in logged.tags}
        for name in (name for name, value in wanted.items() if value is None and name in logged.tags):
            self.client.delete_tag(run_id, name)
        tags = [RunTag(name, value) for name, value in wanted.items() if value not in (None, logged.tags.get(name))]
        params = [Param(name, value) for name, value in view.params.items() if name not in logged.params]
        # A member's weight is logged under its name, which another candidate may have taken since.
        outdated = dict.fromkeys(name for name in logged.metrics if name.startswith(WEIGHT))
        metrics = _changed(outdated | view.metrics, logged.metrics)
        if unfinished:
            metrics += [Metric("held_out_loss", loss, int(view.end * 1000), step) for step, loss in view.curve]
        if metrics or params or tags:
            self.client.log_batch(run_id, metrics, params, tags, synchronous=True)
        if unfinished or run.info.end_time != int(view.end * 1000):
            self.client.set_terminated(run_id, view.status, int(view.end * 1000))
        self.shown[run_id] = view
        keep_alive()


def _changed(wanted: dict[str, float | None], logged: dict[str, float]) -> list[Metric]:
    """The metrics to log. MLflow cannot remove a metric, so one that no longer has a value becomes NaN."""
    now, logged = int(time.time() * 1000), {name: value for name, value in logged.items() if not math.isnan(value)}
    changed = {name: value for name, value in wanted.items() if value != logged.get(name)}
    return [Metric(name, math.nan if value is None else float(value), now, 0) for name, value in changed.items()]
