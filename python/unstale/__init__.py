"""Tells whether a stored result is still what today's code and data would give."""
