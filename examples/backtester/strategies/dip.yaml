name: dip
indicators:
  - { fn: rsi, as: strength }
  - { fn: bollinger, as: bands }
enter: [strength < 35, close < bands.mid]
exit: [strength > 65]
