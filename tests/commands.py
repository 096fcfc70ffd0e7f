"""What the tests of the commands share."""

import csv
import io

import numpy as np
import pandas as pd

from bayescl import load

SMALL = "--set n_features=16"


def orders(rows=60, seed=0, labels=("007", "NA", "=late")):
    rng, j = np.random.default_rng(seed), np.arange(rows) % len(labels)
    price = (10 * j + rng.normal(size=rows) + 5).round(2)
    return pd.DataFrame(
        {
            "price": np.where(np.arange(rows) % 11 == 5, np.nan, price),
            "shop": rng.choice(["north", "süd, east", "two\nlines"], rows),
            "member": rng.random(rows) < 0.5,
            "day": (np.datetime64("2024-01-01") + rng.integers(300, size=rows)).astype(str),
            "label": np.array(labels)[j],
        }
    )


def answers(printed):
    return list(csv.DictReader(io.StringIO(printed.out)))


def probabilities(path):
    return load(path).predict_proba(orders(seed=9).drop(columns="label"))
