"""Fit a classifier on more and more of the training data."""

import json
from pathlib import Path

import numpy as np
from models import accuracy, fit

import unstale

train = np.loadtxt("data/train.csv", delimiter=",")
test = np.loadtxt("data/test.csv", delimiter=",")

curve = []
for size in (25, 50, 100, 200, len(train)):
    model = fit(train[:size, :-1], train[:size, -1])
    curve.append((size, accuracy(model, test[:, :-1], test[:, -1])))
Path("curve.json").write_text(json.dumps(curve))

unstale.record("accuracy", curve[-1][1], desc="test accuracy", fmt=".1%")
unstale.record("accuracy_at_25", curve[0][1], desc="test accuracy with 25 training samples", fmt=".1%")
unstale.table("curve", curve, columns=["samples", "accuracy"], fmt=".1%")
unstale.claim("data_helps", curve[-1][1] > curve[0][1], desc="all the samples beat the first 25")
