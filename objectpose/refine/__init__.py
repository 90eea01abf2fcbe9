"""Improving a pose by drawing the model and comparing it with the picture."""
