name: breakout
indicators:
  - { fn: rolling_max, as: ceiling, params: { period: 10 } }
  - { fn: rolling_min, as: floor, params: { period: 5 } }
  - { fn: atr, as: range }
enter: [close > ceiling, range > 1]
exit: [close < floor]
