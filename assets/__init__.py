"""Models that ship with Posewright. Their terms are in README.md."""
