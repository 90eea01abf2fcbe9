"""A module for each command of this package."""
