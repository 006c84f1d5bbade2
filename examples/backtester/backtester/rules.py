"""Turns a strategy's rules, such as `close < bands.lower`, into positions. Every strategy passes through here."""

import operator

import pandas as pd

COMPARISONS = {"<": operator.lt, ">": operator.gt}


def _operand(word, columns):
    return columns[word] if word in columns else float(word)


def holds(rules, columns):
    """The days on which all the rules hold."""
    result = pd.Series(True, index=columns.index)
    for rule in rules:
        left, comparison, right = rule.split()
        result &= COMPARISONS[comparison](_operand(left, columns), _operand(right, columns))
    return result


def positions(strategy, columns):
    """1 from each entry until the next exit, and 0 otherwise."""
    changes = pd.Series(float("nan"), index=columns.index)
    changes[holds(strategy["enter"], columns)] = 1
    changes[holds(strategy["exit"], columns)] = 0
    return changes.ffill().fillna(0).astype(int)
