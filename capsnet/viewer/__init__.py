"""The pages of `posewright view`, built on viser."""
