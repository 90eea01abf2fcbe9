"""Depth pictures of a skinned hand, with exact joints."""
