"""The layers of the capsule networks."""
