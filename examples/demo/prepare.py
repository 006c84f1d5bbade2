"""Split and scale scikit-learn's bundled breast cancer data."""

from pathlib import Path

import numpy as np
from models import SEED, standardise
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import unstale

features, labels = load_breast_cancer(return_X_y=True)
train, test, train_labels, test_labels = train_test_split(features, labels, test_size=0.3, random_state=SEED)

Path("data").mkdir(exist_ok=True)
np.savetxt("data/train.csv", np.column_stack([standardise(train, train), train_labels]), "%.6f", ",")
np.savetxt("data/test.csv", np.column_stack([standardise(test, train), test_labels]), "%.6f", ",")

unstale.record("data.train_size", len(train), desc="training samples")
unstale.record("data.test_size", len(test), desc="test samples")
