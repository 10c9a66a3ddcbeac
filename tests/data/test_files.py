import gzip
import zipfile

import pytest
from pandas.testing import assert_frame_equal

from stacker.core import StackerError
from stacker.data import Dataset, find_files, limits, read_frame

NAMES = ("train", "test", "sample_submission")


def read(folder):
    files = find_files(folder)
    return Dataset.read(files.train, files.test, sample_submission=files.sample)


@pytest.mark.parametrize("ending", ["csv", "CSV", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "parquet"])
@pytest.mark.parametrize("zipped", [False, True])
def test_every_container_gives_the_frames_back(frames, tmp_path, ending, zipped):
    (folder := tmp_path / "shop").mkdir()
    for name, frame in zip(NAMES, frames, strict=True):
        (frame.to_parquet if ending == "parquet" else frame.to_csv)(folder / f"{name}.{ending}", index=False)
    if zipped:
        with zipfile.ZipFile(tmp_path / "shop.zip", "w") as archive:
            for file in folder.iterdir():
                archive.write(file, f"data/{file.name}")
            archive.writestr("__MACOSX/data/._train.csv", "junk")
        folder = tmp_path / "shop.zip"

    found, expected = read(folder), Dataset.read(frames[0], frames[1])

    assert find_files(folder).name == "shop"
    assert_frame_equal(found.train, expected.train)
    assert_frame_equal(found.test, expected.test)
    assert found.sample["id"].tolist() == frames[1]["id"].tolist()


@pytest.mark.parametrize(
    ("others", "sample"),
    [
        (["gender_submission.csv", "submission.csv"], "gender_submission.csv"),
        (["sampleSubmission.csv", "my_submission.csv", "train_extra.csv"], "sampleSubmission.csv"),
        (["sample_submission.csv", "sample_submission.csv.zip"], "sample_submission.csv"),
        (["submission.csv", "submission.bak.csv", "submission (2).csv"], None),
        (["sample_solution.csv", "my_submission.csv"], "sample_solution.csv"),
        (["submission_format.csv", "my_submission.csv"], "submission_format.csv"),
    ],
)
def test_an_earlier_output_is_not_taken_for_the_sample(write, tmp_path, others, sample):
    for name in ["train.csv", "test.csv", *others]:
        write(name, "")
    files = find_files(tmp_path)
    assert (files.train.name, files.sample and files.sample.name) == ("train.csv", sample)


def test_missing_and_rival_files_are_named(write, tmp_path):
    with pytest.raises(StackerError, match="nowhere does not exist"):
        find_files(tmp_path / "nowhere")
    with pytest.raises(StackerError, match=r"nowhere\.csv does not exist"):
        read_frame(tmp_path / "nowhere.csv")
    with pytest.raises(StackerError, match="Give the folder or zip"):
        find_files(write("train.csv", "a\n1\n"))
    with pytest.raises(StackerError, match="no test file"):
        find_files(tmp_path)
    write("train.parquet", "")
    with pytest.raises(StackerError, match="Several files could be the train file"):
        find_files(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv.gz", gzip.compress(b"a,b\n1,2\n" * 50)[:-12]), ("a.zip", b"PK"), ("a.parquet", b"PAR1\x15\x04")],
    ids=["gzip", "zip", "parquet"],
)
def test_a_damaged_file_is_refused_by_name(write, name, content):
    with pytest.raises(StackerError, match=f"Cannot read .*{name}"):
        read_frame(write(name, content))


def test_a_file_that_unpacks_past_free_memory_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 100_000)
    with pytest.raises(StackerError, match="GB of memory"):
        read_frame(write("big.csv.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 50_000)))


@pytest.mark.parametrize("place", ["{}.feather", "{}.jsonl", "{}.json", "{}.gz", "{0}.csv/{0}.csv", "shop/{}.csv"])
def test_other_formats_and_unzipped_folders_are_read(frames, tmp_path, place):
    for name, frame in zip(NAMES, frames, strict=True):
        (path := tmp_path / place.format(name)).parent.mkdir(exist_ok=True)
        if "json" in place:
            frame.to_json(path, orient="records", lines=place.endswith("l"), date_format="iso")
        else:
            frame.to_feather(path) if "feather" in place else frame.to_csv(path, index=False)
    found = read(tmp_path)
    assert_frame_equal(found.train, Dataset.read(frames[0], frames[1]).train)
    assert found.sample["id"].tolist() == frames[1]["id"].tolist()


def test_an_output_beside_the_download_does_not_hide_it(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "shop.zip", "w") as archive:
        archive.writestr("train.csv", "")
        archive.writestr("test.csv", "")
    write("submission.csv", "")
    assert find_files(tmp_path).train.member == "train.csv"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train.csv.7z", "test.csv.7z"], r"train\.csv\.7z.* Unpack it"),
        (["all.tar.gz"], r"all\.tar\.gz.* Unpack it"),
        (["train.csv", "test.xlsx"], r"test\.xlsx.* Save it as CSV"),
        (["train.csv", "test.csv", "sample_submission.csv.7z"], r"sample_submission\.csv\.7z.* Unpack it"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_its_remedy(write, tmp_path, names, cause):
    paths = [write(name, "") for name in names]
    with pytest.raises(StackerError, match=cause):
        find_files(tmp_path)
    with pytest.raises(StackerError, match="not supported"):
        read_frame(paths[-1])


@pytest.mark.parametrize("header", ["price", "y", "target"])
def test_a_train_only_column_is_not_the_target_that_the_sample_names(frames, header):
    train, test, sample = frames
    train = train.drop(columns="label").assign(source=["web", "shop", "mail", "web"] * 10)
    with pytest.raises(StackerError, match=f"asks for '{header}'.* join them"):
        Dataset.read(train, test, sample_submission=sample[["id"]].assign(**{header: 0}))
