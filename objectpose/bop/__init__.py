"""Data sets, errors and results of the BOP benchmark."""
