"""What the networks are shown in training, and what they are scored on."""
