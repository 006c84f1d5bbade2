"""The vocabulary that strategies are written in."""

import talib

import unstale
from backtester import backtest, candles, rules

indicators = unstale.Registry(
    "indicator",
    shared=[backtest, candles, rules],
    uses=lambda strategy: [indicator["fn"] for indicator in strategy["indicators"]],
)


@indicators.register("sma", meta={"pane": "price"})
def _sma(bars, period=20):
    return talib.SMA(bars["close"], period)


@indicators.register("ema", meta={"pane": "price"})
def _ema(bars, period=20):
    return talib.EMA(bars["close"], period)


@indicators.register("rsi", meta={"pane": "oscillator"})
def _rsi(bars, period=14):
    return talib.RSI(bars["close"], period)


@indicators.register("macd", outputs=("line", "signal", "histogram"), meta={"pane": "oscillator"})
def _macd(bars, fast=12, slow=26, signal=9):
    return talib.MACD(bars["close"], fast, slow, signal)


@indicators.register("bollinger", outputs=("upper", "mid", "lower"), meta={"pane": "price"})
def _bollinger(bars, period=20, width=2.0):
    return talib.BBANDS(bars["close"], period, width, width)


@indicators.register("atr", meta={"pane": "oscillator"})
def _atr(bars, period=14):
    return talib.ATR(bars["high"], bars["low"], bars["close"], period)


def _window_before_today(series, period):
    return series.shift().rolling(period)


@indicators.register("rolling_max", meta={"pane": "price"})
def _rolling_max(bars, period=20):
    return _window_before_today(bars["high"], period).max()


@indicators.register("rolling_min", meta={"pane": "price"})
def _rolling_min(bars, period=20):
    return _window_before_today(bars["low"], period).min()


@indicators.register("zscore", meta={"pane": "oscillator"})
def _zscore(bars, period=20):
    window = bars["close"].rolling(period)
    return (bars["close"] - window.mean()) / window.std()


@indicators.register("stoch_rsi", meta={"pane": "oscillator"})
def _stoch_rsi(bars, period=14):
    strength = _rsi(bars, period)
    window = strength.rolling(period)
    return (strength - window.min()) / (window.max() - window.min())
