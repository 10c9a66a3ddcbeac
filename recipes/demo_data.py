"""Write a small competition to try stacker on: python recipes/demo_data.py FOLDER

The task is to predict how far 442 patients' diabetes progressed in a year; judge it by RMSE. The data ships with
scikit-learn and comes from Efron, Hastie, Johnstone and Tibshirani, "Least Angle Regression" (2004).
"""

import argparse
from pathlib import Path

from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder

patients = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})
train, test = (rows.sort_index().rename_axis("id") for rows in train_test_split(patients, random_state=0))
files = {
    "train.csv": train,
    "test.csv": test.drop(columns="progression"),
    "sample_submission.csv": test[[]].assign(progression=round(train["progression"].mean(), 2)),
}
texts = {folder / name: frame.to_csv(lineterminator="\n").encode() for name, frame in files.items()}
for path, text in texts.items():
    if path.exists() and path.read_bytes() != text:
        parser.error(f"{path} already holds other data. Name another folder.")

folder.mkdir(parents=True, exist_ok=True)
for path, text in texts.items():
    path.write_bytes(text)
print(f"Wrote {len(train)} training and {len(test)} test rows to {folder}.")
print("Data: Efron, Hastie, Johnstone and Tibshirani (2004), by way of scikit-learn.")
