"""Price history. It is synthetic, so that the example needs no download."""

import numpy as np
import pandas as pd


def load(days=250):
    day = np.arange(days)
    close = 100 + 0.04 * day + 9 * np.sin(day / 11) + 4 * np.sin(day / 3.7) + 1.5 * np.sin(day * 1.9)
    spread = 1 + np.abs(np.sin(day / 2.3))
    return pd.DataFrame({"close": close, "high": close + spread, "low": close - spread})
