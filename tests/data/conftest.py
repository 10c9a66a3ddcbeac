import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frames():
    """Train, test and sample of a small binary competition, with one column of each type."""
    rng, n = np.random.default_rng(0), 60
    rows = pd.DataFrame(
        {
            "id": [f"{i:03d}" for i in range(n)],
            "unit price": rng.normal(500, 3000, n).round(2),
            "count": rng.integers(-5, 5000, n),
            "city": rng.choice(["New York", "None", "NA", "null", "San José", "東京"], n),
            "member": rng.choice([True, False], n),
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500, n), unit="D"),
            "label": rng.choice(["yes", "no"], n),
        }
    )
    train, test = rows[:40], rows[40:].drop(columns="label").reset_index(drop=True)
    return train.copy(), test, pd.DataFrame({"id": test["id"], "label": 0.5})


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
