"""Code that the scripts share."""

import numpy as np
from sklearn.linear_model import LogisticRegression

SEED = 0


def standardise(features, reference):
    # Each feature gets mean 0 and deviation 1.
    return (features - reference.mean(axis=0)) / reference.std(axis=0)


def fit(features, labels):
    model = LogisticRegression(tol=0.0001, max_iter=1000)
    return model.fit(features, labels)


def accuracy(model, features, labels):
    return float(np.mean(model.predict(features) == labels))


def recall(model, features, labels):
    """No script calls this yet, so editing it makes nothing stale."""
    return float(np.mean(model.predict(features[labels == 1])))
