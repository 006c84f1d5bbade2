"""Runs one strategy over the price history."""

from backtester import candles, rules


def run(strategy, indicators):
    """A row for each day: the position held, and what one unit invested has grown to."""
    bars = candles.load()
    columns = bars.copy()
    for use in strategy["indicators"]:
        result = indicators[use["fn"]](bars, **use.get("params", {}))
        if isinstance(result, tuple):
            for output, series in zip(indicators.outputs(use["fn"]), result, strict=True):
                columns[f"{use['as']}.{output}"] = series
        else:
            columns[use["as"]] = result
    position = rules.positions(strategy, columns)
    equity = (1 + position.shift(fill_value=0) * bars["close"].pct_change().fillna(0)).cumprod()
    return [
        {"strategy": strategy["name"], "day": day, "position": int(position[day]), "equity": float(equity[day])}
        for day in range(len(bars))
    ]
