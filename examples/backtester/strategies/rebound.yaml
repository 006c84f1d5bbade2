# Never names `rsi`, but `stoch_rsi` is built on it.
name: rebound
indicators:
  - { fn: stoch_rsi, as: stoch }
  - { fn: zscore, as: z }
enter: [stoch > 0.5, z < 0]
exit: [stoch < 0.3]
