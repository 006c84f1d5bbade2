"""`python -m backtester compute` stores the signals that are missing or drifted; `show` lists the latest ones."""

import argparse
from pathlib import Path

import yaml

from backtester import backtest, store
from backtester.indicators import indicators

LAST_DAY = {"day": 249}


def compute(strategies):
    store.create()
    for strategy in strategies:
        pin = indicators.pin(strategy)
        if not store.signals.read(pin, limit=1):
            store.signals.write(backtest.run(strategy, indicators), pin)
            print("computed", strategy["name"])


def show(strategies):
    pins = [indicators.pin(strategy) for strategy in strategies]
    for row in store.signals.read(pins, where=LAST_DAY, order_by="-equity"):
        print(f"current {row['strategy']:16} {row['equity']:.3f}")
    for row, drift in store.signals.drifted(pins, where=LAST_DAY, order_by="strategy"):
        print(f"drifted {row['strategy']:16}", ", ".join(subject for subject, _, _ in drift))


if __name__ == "__main__":
    commands = {"compute": compute, "show": show}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    command = commands[parser.parse_args().command]
    with store.signals:
        command([yaml.safe_load(path.read_bytes()) for path in sorted(Path("strategies").glob("*.yaml"))])
