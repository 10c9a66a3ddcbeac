"""The commands: each turns its arguments into one or two calls."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

BEGAN = time.time()

app = typer.Typer(
    help="Out-of-fold stacking for tabular competitions.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Workspace = Annotated[Path, Option(help="The folder that holds the results and MLflow's database.")]
Out = Annotated[Path, Option(help="The file to write.")]
Jobs = Annotated[int | None, Option(min=1, help="Cores to use; all by default.")]
Name = Annotated[str | None, Argument(help="A candidate; the recommended one by default.")]
WORKSPACE, SUBMISSION = Path("experiments"), Path("submission.csv")


@app.command()
def run(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder or zip with train, test and a sample submission.")],
    target: Annotated[list[str] | None, Option(help="The target column; repeat it for several.")] = None,
    id: Annotated[str | None, Option(help="The id column.")] = None,
    metric: Annotated[str | None, Option(help="auc, logloss, accuracy, rmse, rmsle, mae, qwk, map@3, ...")] = None,
    task: Annotated[str | None, Option(help="binary, multiclass, multilabel or regression.")] = None,
    budget: Annotated[str, Option(help="Wall time for the whole command, such as 90s, 10m or 2h.")] = "60s",
    folds: Annotated[int | None, Option(help="The number of folds; the workspace's, else 5.")] = None,
    group: Annotated[str | None, Option(help="Keep rows that share this column in one fold.")] = None,
    time: Annotated[str | None, Option(help="Fit each fold on rows that are earlier in this column.")] = None,
    weight: Annotated[str | None, Option(help="A column of sample weights.")] = None,
    encoding: Annotated[str, Option(help="The files' text encoding.")] = "utf-8",
    jobs: Jobs = None,
    seed: Annotated[int | None, Option(min=0, help="Seeds the folds and the models.")] = None,
    out: Out = SUBMISSION,
    workspace: Workspace = WORKSPACE,
) -> None:
    """Train a zoo out of fold, blend it and write the submission."""
    from stacker import Competition, Folds, search
    from stacker.cli.output import print_leaderboard
    from stacker.core.files import check_writable

    search.seconds_in(budget)
    check_writable(out)
    asked = {"n": folds, "seed": seed, "group": group, "time": time}
    asked = {key: value for key, value in asked.items() if value is not None}
    comp = Competition.from_dir(
        folder,
        target=target[0] if target and len(target) == 1 else target or None,
        id=id,
        metric=metric,
        task=task,
        folds=Folds(**asked) if asked else None,  # type: ignore[arg-type]
        weight=weight,
        encoding=encoding,
        workspace=workspace,
        jobs=jobs,
        seed=seed or 0,
    )
    try:
        comp.auto(budget, since=BEGAN)
    except KeyboardInterrupt:
        if any(row["recommended"] for row in search.leaderboard(comp.store)):
            comp.submit(out)
        raise
    comp.submit(out)
    print_leaderboard(search.leaderboard(comp.store), comp.metric.name, most=15)


@app.command()
def leaderboard(
    json: Annotated[bool, Option("--json", help="Print a list of objects.")] = False, workspace: Workspace = WORKSPACE
) -> None:
    """List the candidates, best first."""
    from stacker import search, store
    from stacker.cli.output import print_leaderboard

    current = store.Workspace(workspace).current()
    print_leaderboard(search.leaderboard(current), current.about["metric"], json)


@app.command()
def submit(name: Name = None, out: Out = SUBMISSION, workspace: Workspace = WORKSPACE) -> None:
    """Write a candidate's submission."""
    from stacker import Competition

    print(Competition.open(workspace).submit(out, name))


@app.command()
def predict(
    file: Annotated[Path, Argument(help="New rows, with the test file's columns.")],
    name: Name = None,
    out: Out = Path("predictions.csv"),
    workspace: Workspace = WORKSPACE,
) -> None:
    """Predict new rows, in the submission's form. This unpickles the workspace's models."""
    from stacker.competition import Competition, submitting
    from stacker.data import write_submission

    write_submission(submitting.submission(Competition.open(workspace).resolve(name), file), out)
    print(out)


@app.command()
def ui(
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1.")] = 5000,
    workspace: Workspace = WORKSPACE,
) -> None:
    """Start the MLflow UI on the workspace."""
    from stacker import store, tracking

    tracking.serve_ui(store.Workspace(workspace), port)


def main() -> None:
    try:
        app(prog_name="stacker")
    except (ValueError, OSError) as error:
        from stacker.core import StackerError

        if not isinstance(error, StackerError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, StackerError) else 1)
