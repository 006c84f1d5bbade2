"""A small backtester whose stored signals are served only while the code that made them is current."""
