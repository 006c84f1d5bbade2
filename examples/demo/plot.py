"""Draw the learning curve. This script knows nothing of unstale."""

import json
from pathlib import Path

from matplotlib.figure import Figure

sizes, accuracies = zip(*json.loads(Path("curve.json").read_text()), strict=True)

figure = Figure(figsize=(4, 2.6), layout="constrained")
axes = figure.subplots()
axes.plot(sizes, accuracies, marker="o")
axes.set(xlabel="training samples", ylabel="test accuracy")
figure.savefig("curve.png", dpi=150)
