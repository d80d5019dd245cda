"""Reads coordinates from the arrays and tables of any library, by the rule of docs/columns.md.

`points` has the entry points. Only NumPy is imported: other libraries are known by attributes.
"""
