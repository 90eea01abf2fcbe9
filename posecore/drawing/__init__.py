"""Charts and sheets of small images."""
