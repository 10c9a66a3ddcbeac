"""The commands: each turns its arguments into one or two calls."""

import gc
import sys
from pathlib import Path
from time import time as now
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from stacker.cli.data_options import DataOptions, Encoding, with_data_options

if TYPE_CHECKING:
    from stacker.candidate import Candidate
    from stacker.competition import Competition, ImportHints

# The keys of `blends.BY_NAME`, which takes too long to import for a line of help.
BLENDS = (
    *("linear", "greedy", "fwls", "gated", "any", "best", "mean", "vote", "algebraic", "min_variance", "bks"),
    *("decision_template", "calibrate", "per_class"),
)

app = typer.Typer(
    help="Out-of-fold stacking for tabular competitions.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Workspace = Annotated[Path, Option(help="The folder that holds the results and MLflow's database.")]
Which = Annotated[str | None, Option(metavar="NAME", help="One of `stacker competitions`; by default the last used.")]
Named = Annotated[str | None, Option(metavar="NAME", help="Its name; by default the folder's.")]
Json = Annotated[bool, Option("--json", help="Print a list of objects.")]
Out = Annotated[Path, Option(help="The file to write.")]
Jobs = Annotated[int | None, Option(min=1, help="Cores to use; all by default.")]
Name = Annotated[str | None, Argument(help="A candidate; the recommended one by default.")]
WORKSPACE, SUBMISSION = Path("experiments"), Path("submission.csv")


def _open(workspace: Path, competition: str | None, jobs: int | None = None) -> "Competition":
    from stacker import Competition
    from stacker.cli.choosing import announce

    announce((comp := Competition.open(workspace, competition=competition, jobs=jobs, device="cpu")).store)
    return comp


def _start_mlflow() -> None:
    """Start MLflow's process early, since importing it takes longer than most changes to a workspace."""
    from stacker.tracking import PROCESS

    PROCESS.warm()


@app.command()
@with_data_options
def run(
    data: DataOptions,
    budget: Annotated[str, Option(help="Wall time for the whole command, such as 90s, 10m or 2h.")] = "60s",
    exclude: Annotated[list[str] | None, Option(metavar="GLOB", help="Zoo entries not to train; repeatable.")] = None,
    text_model: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="A pretrained model to embed the free text with.")
    ] = None,
    holdout: Annotated[float | None, Option(help="Keep this share of the rows unseen, to audit the score.")] = None,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(help="Train on the Dask cluster at this tcp://HOST:PORT.")] = None,
    device: Annotated[str, Option(help="cpu, cuda, or auto for a GPU where one works.")] = "auto",
    out: Out = SUBMISSION,
    workspace: Workspace = WORKSPACE,
    competition: Named = None,
) -> None:
    """Train a zoo out of fold, blend it and write the submission."""
    began = now()
    from stacker.automl.budget import seconds_in
    from stacker.cli.output import print_leaderboard
    from stacker.core.atomic_files import check_writable
    from stacker.core.signals import stopping_as_interrupt
    from stacker.leaderboard import ranking
    from stacker.parallel.selection import choose_workers

    seconds = seconds_in(budget)
    check_writable(out)
    workers = choose_workers(jobs, scheduler)
    workers.warm("stacker.engine.cross_validation", "lightgbm")
    from stacker.cli import choosing
    from stacker.competition import Competition

    named = choosing.name_for_run(workspace, competition)
    keywords = data.keywords(capacity=seconds * workers.size) | named
    comp = Competition.from_dir(data.folder, workspace=workspace, jobs=workers, device=device, **keywords)
    choosing.check_name(comp.store, named)
    comp = comp if holdout is None else comp.with_holdout(holdout)
    choosing.announce(comp.store)
    with stopping_as_interrupt():
        try:
            comp.auto(budget, exclude=exclude or (), text_model=text_model, since=began, out=out)
        except KeyboardInterrupt:
            if any(row["recommended"] for row in ranking.leaderboard(comp.store)):
                comp.submit(out)
            raise
    print_leaderboard(ranking.leaderboard(comp.store), comp.metric.name, max_rows=15)
    if holdout is not None:
        print(f"On the untouched holdout it scores {comp.audit()['holdout'].item():.6g}.")


@app.command()
@with_data_options
def inspect(
    data: DataOptions,
    json: Annotated[bool, Option("--json", help="Print one object.")] = False,
    budget: Annotated[str, Option(help="The run's wall time, which may pick the number of folds.")] = "60s",
    jobs: Jobs = None,
    workspace: Workspace = WORKSPACE,
    competition: Named = None,
) -> None:
    """Show what `run` would do: target, metric, folds, column types, joins, ignored files and warnings.

    Nothing is trained or written.
    """
    from stacker.automl.budget import seconds_in
    from stacker.cli.inspecting import print_inspection
    from stacker.competition import Competition
    from stacker.parallel.selection import choose_workers
    from stacker.workflow import inspection

    workers, place = choose_workers(jobs), inspection.ReadOnlyWorkspace(workspace, competition)
    keywords = data.keywords(capacity=seconds_in(budget) * workers.size)
    with inspection.held_messages() as messages:
        comp = Competition.from_dir(data.folder, workspace=place, jobs=workers, device="cpu", **keywords)
    print_inspection(inspection.describe_setup(comp.opened.setup, messages), json)


@app.command()
def leaderboard(json: Json = False, workspace: Workspace = WORKSPACE, competition: Which = None) -> None:
    """List the candidates, best first."""
    from stacker.cli.choosing import chosen_store
    from stacker.cli.output import print_leaderboard
    from stacker.leaderboard import ranking

    current = chosen_store(workspace, competition)
    print_leaderboard(ranking.leaderboard(current), current.about["metric"], json)


@app.command()
def finalists(json: Json = False, workspace: Workspace = WORKSPACE, competition: Which = None) -> None:
    """Propose two final submissions that hedge each other."""
    from stacker.cli import choosing, output

    output.print_finalists(choosing.chosen_store(workspace, competition), json)


@app.command()
def submissions(json: Json = False, workspace: Workspace = WORKSPACE, competition: Which = None) -> None:
    """List the submissions written, with their CV and public scores."""
    from stacker.cli import choosing, output

    output.print_submissions(choosing.chosen_store(workspace, competition), json)


@app.command()
def competitions(json: Json = False, workspace: Workspace = WORKSPACE, competition: Which = None) -> None:
    """List the workspace's competitions. With --competition, later commands work on that one."""
    from stacker import store
    from stacker.cli import choosing, output

    if competition is not None:
        store.Workspace(workspace).switch(choosing.chosen_store(workspace, competition))
    output.print_competitions(store.Workspace(workspace), json)


@app.command()
def show(name: Name = None, workspace: Workspace = WORKSPACE, competition: Which = None) -> None:
    """Print a candidate's settings and scores as comments, and the Python that makes it again."""
    from stacker.cli.showing import find_candidate, print_candidate

    print_candidate(find_candidate(_open(workspace, competition), name))


@app.command()
def submit(
    name: Name = None, out: Out = SUBMISSION, workspace: Workspace = WORKSPACE, competition: Which = None
) -> None:
    """Write a candidate's submission."""
    _start_mlflow()
    print(_open(workspace, competition).submit(out, name))


@app.command()
def predict(
    file: Annotated[Path, Argument(help="New rows, with the test file's columns.")],
    name: Name = None,
    out: Out = Path("predictions.csv"),
    join: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A newer side table, named as the one it replaces; repeatable.")
    ] = None,
    encoding: Encoding = "utf-8",
    workspace: Workspace = WORKSPACE,
    competition: Which = None,
) -> None:
    """Predict new rows, in the submission's form.

    This unpickles the workspace's models, so use it only on a workspace that you trust.
    """
    from stacker.workflow import joining, submitting, user_files

    comp = _open(workspace, competition)
    user_files.check_output(out, comp.store, join or ())
    opened = joining.with_newer_tables(comp.opened, join, encoding)
    submitting.write_predictions(opened, comp.resolve(name).ref, file, out, encoding)
    print(out)


@app.command()
def add(
    name: Annotated[str, Argument(metavar="NAME|DIR", help="The candidate's name, or a folder of files in pairs.")],
    oof: Annotated[Path | None, Option(help="Out-of-fold predictions: .npy, CSV or Parquet.")] = None,
    test: Annotated[Path | None, Option(help="Test predictions; alone, they make an unscored candidate.")] = None,
    folds: Annotated[str | None, Option(help="'same' if made with this workspace's folds, or a file of folds.")] = None,
    scale: Annotated[str | None, Option(help="probability or logit; raw, log1p or log. Inferred by default.")] = None,
    column: Annotated[list[str] | None, Option(help="The column to take; repeat it for each class.")] = None,
    trust: Annotated[bool, Option("--trust", help="Skip the checks of scale and plausibility.")] = False,
    workspace: Workspace = WORKSPACE,
    competition: Which = None,
) -> None:
    """Import predictions that were made elsewhere."""
    from stacker import StackerError

    _start_mlflow()
    comp = _open(workspace, competition)
    hints: ImportHints = {"folds": folds, "scale": scale, "columns": column, "trust": trust}
    if oof or test:
        added = [comp.add(name, oof, test, **hints)]
    elif Path(name).is_dir():
        added = comp.add_dir(name, **hints)
    else:
        raise StackerError(f"{name} is no folder. Name one, or give the candidate's files with --oof and --test.")
    _print_rows(comp, added)


@app.command()
def blend(
    method: Annotated[str, Argument(help=f"One of {', '.join(BLENDS)}.")] = "linear",
    members: Annotated[list[str] | None, Argument(help="Names or globs; by default every model and import.")] = None,
    name: Annotated[str | None, Option(help="The blend's name.")] = None,
    param: Annotated[list[str] | None, Option(help="NAME=VALUE, or model.NAME=VALUE; repeatable.")] = None,
    meta: Annotated[list[str] | None, Option(help="For fwls and gated: a column, candidate or count:COLUMN.")] = None,
    model: Annotated[str | None, Option(help="For any: lightgbm (the default), xgboost, linear, knn, ...")] = None,
    jobs: Jobs = None,
    workspace: Workspace = WORKSPACE,
    competition: Which = None,
) -> None:
    """Cross-fit a blend of candidates."""
    _start_mlflow()
    from stacker.cli.specs import blend_from

    spec = blend_from(method, param or [], meta or [], model)
    comp = _open(workspace, competition, jobs)
    _print_rows(comp, [comp.blend(spec, members or None, name=name)])


def _print_rows(comp: "Competition", candidates: list["Candidate"]) -> None:
    from stacker.cli.output import print_leaderboard
    from stacker.leaderboard import ranking

    names = {candidate.name for candidate in candidates}
    rows = [row for row in ranking.leaderboard(comp.store) if row["name"] in names or row["recommended"]]
    print_leaderboard(rows, comp.metric.name)


@app.command()
def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write.")],
    names: Annotated[list[str] | None, Argument(help="Names or globs; by default every model and import.")] = None,
    model: Annotated[bool, Option("--model", help="Write one candidate as an MLflow model instead.")] = False,
    workspace: Workspace = WORKSPACE,
    competition: Which = None,
) -> None:
    """Write predictions and folds for a teammate, or a model."""
    from stacker import StackerError

    if model and len(names or []) > 1:
        raise StackerError("A model is exported from one candidate. Name one, or none for the recommended one.")
    comp = _open(workspace, competition)
    print(
        comp.resolve(names[0] if names else None).export_model(folder) if model else comp.export(folder, names or None)
    )


@app.command()
def record_lb(
    name: Annotated[str, Argument(metavar="NAME|FILE", help="The candidate that was submitted, or its file.")],
    score: Annotated[float, Argument(help="Its score on the public leaderboard.")],
    workspace: Workspace = WORKSPACE,
    competition: Which = None,
) -> None:
    """Note a candidate's public score."""
    _start_mlflow()
    _open(workspace, competition).record_lb(name, score)


@app.command()
def report(out: Out = Path("report.html"), workspace: Workspace = WORKSPACE, competition: Which = None) -> None:
    """Write an HTML page on what to submit and try next."""
    print(_open(workspace, competition).report(out))


@app.command()
def prune(
    keep: Annotated[list[str] | None, Argument(help="Names or globs; the recommended one and all blends.")] = None,
    workspace: Workspace = WORKSPACE,
    competition: Which = None,
) -> None:
    """Free disk space: delete fold models, except those that the named candidates use.

    Predictions and scores stay, and pruned models are trained again when new rows need them.
    """
    print(f"Freed {_open(workspace, competition).prune(keep or None) / 1e6:,.1f} MB.")


@app.command()
def ui(
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1.")] = 5000,
    workspace: Workspace = WORKSPACE,
    competition: Which = None,
) -> None:
    """Start the MLflow UI on the workspace."""
    from stacker import store, tracking
    from stacker.cli.choosing import chosen_store

    chosen_store(workspace, competition)
    tracking.serve_ui(store.Workspace(workspace), port, competition)


def invoke(arguments: list[str] | None = None) -> None:
    """Run a command, and exit: with 2 after a user's mistake, and 1 after a failure of the system."""
    try:
        app(arguments, prog_name="stacker")
    except MemoryError:
        print("Error: out of memory. Use fewer rows, columns or classes, or a larger machine.", file=sys.stderr)
        sys.exit(1)
    except (ValueError, OSError) as error:
        from stacker.core import StackerError

        if not isinstance(error, StackerError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, StackerError) else 1)


def main() -> None:
    try:
        invoke()
    finally:
        # The interpreter need not sweep every library's objects on its way out.
        gc.freeze()
