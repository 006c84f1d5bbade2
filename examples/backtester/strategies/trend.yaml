name: trend
indicators:
  - { fn: ema, as: fast, params: { period: 8 } }
  - { fn: sma, as: slow, params: { period: 21 } }
  - { fn: macd, as: macd }
enter: [fast > slow, macd.line > macd.signal]
exit: [fast < slow]
