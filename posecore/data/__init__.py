"""Data sets: how they are described, stored, written and loaded."""
