"""Reads coordinates from the arrays and tables of any library, by the rule of docs/columns.md.

`points` is the way in. No library but NumPy is imported: their objects are known by attributes.
"""
