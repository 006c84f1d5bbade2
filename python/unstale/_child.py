"""Imported as Python starts in a child of a recorded process. Importing the package is what joins the recording."""
