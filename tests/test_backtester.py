"""The example in examples/backtester, on each database."""

import shutil
import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/backtester"
UNAFFECTED = {"breakout", "trend"}
USE_RSI = {"dip", "rebound"}
CUTLERS_RSI = """change = bars["close"].diff()
    return 100 * change.clip(lower=0).rolling(period).sum() / change.abs().rolling(period).sum()"""


def test_rewriting_rsi_drops_exactly_its_strategies_until_they_are_recomputed(project, db):
    ignored = shutil.ignore_patterns(".unstale", "__pycache__", "node_modules", "signals.db")
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=ignored)
    project.env["DATABASE_URL"] = db.url
    if db.kind == "mongodb":
        subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=project.root / "reader", check=True)

    def backtester(command, state):
        lines = project.python("-m", "backtester", command).stdout.splitlines()
        return {line.split()[1] for line in lines if line.startswith(state)}

    def published():
        table = {row["strategy"]: f"{row['equity']:.3f}" for row in db.rows("signals_current") if row["day"] == 249}
        if db.kind == "mongodb":
            assert dict(map(str.split, project.run("node", "reader/published.mjs").stdout.splitlines())) == table
        return table

    assert backtester("compute", "computed") == UNAFFECTED | USE_RSI
    assert published() == {}
    project.unstale("pins", "lock")
    project.unstale("pins", "publish")
    before = published()
    assert set(before) == UNAFFECTED | USE_RSI

    project.edit("backtester/indicators.py", 'return talib.RSI(bars["close"], period)', CUTLERS_RSI)
    assert backtester("show", "drifted") == USE_RSI
    assert "indicator:rsi" in project.unstale("pins", "check", code=1).stdout
    project.unstale("pins", "publish")
    assert set(published()) == UNAFFECTED

    assert backtester("compute", "computed") == USE_RSI
    after = published()
    assert {name for name in before if after[name] != before[name]} == USE_RSI
