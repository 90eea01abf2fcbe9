"""Cameras, rotations, poses and symmetries."""
