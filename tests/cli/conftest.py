import pytest

from stacker import Competition, Folds, models
from stacker.cli.commands import invoke
from stacker.parallel.threads import thread_workers
from tests import samples


@pytest.fixture
def stacker(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder, and gives its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            invoke(list(map(str, arguments)))
        return (end.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def comp(tmp_path):
    """Two models in the default workspace, for the files in `data`."""
    samples.write_folder(tmp_path / "data")
    made = Competition.from_dir(
        tmp_path / "data", metric="auc", folds=Folds(3), workspace=tmp_path / "experiments", jobs=thread_workers(1)
    )
    made.train_all({"linear": models.Linear(), "trees": models.LightGBM(n_estimators=20, learning_rate=0.2)})
    return made
