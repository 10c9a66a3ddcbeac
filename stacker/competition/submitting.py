"""From a candidate's predictions to a submission file."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from stacker.competition.candidate import Candidate
from stacker.core import write_atomically
from stacker.data import write_submission


def submission(candidate: Candidate, rows: Any = None) -> pd.DataFrame:
    """For the test set, or for the new rows of a frame or file."""
    dataset, metric = candidate.competition.dataset, candidate.competition.metric
    if rows is None:
        ids, predictions = None, candidate.predictions("test")
    else:
        ids, frame = dataset.read_rows(rows)
        predictions = candidate.stack().predict(frame).astype(candidate.predictions("test").dtype)
    answer = metric.decide(dataset.target.task, predictions, candidate.record.decision)
    return dataset.submission(answer, metric.form, ids)


def submit(candidate: Candidate, path: Path) -> None:
    """Write the submission, and keep a copy with its candidate."""
    write_submission(submission(candidate), path)
    store, content = candidate.competition.store, path.read_bytes()
    copy = f"submissions/{hashlib.sha256(content).hexdigest()[:12]}{''.join(path.suffixes[-2:])}"
    with write_atomically(store.folder / copy) as scratch:
        scratch.write_bytes(content)
    with store.relabel() as labels:
        for name, label in labels.items():
            if label.key == candidate.record.key and copy not in label.submissions:
                labels[name] = replace(label, submissions=[*label.submissions, copy])
