"""Overlays and charts of hands."""
