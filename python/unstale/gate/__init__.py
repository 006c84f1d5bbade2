"""Gates: tables whose rows carry the stamp of the pin that made them, and are read only while it is current."""

from unstale.gate._driver import GateError
from unstale.gate._gate import Drifted, Gate

__all__ = ["Drifted", "Gate", "GateError"]
