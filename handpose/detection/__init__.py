"""Finding the hand in a whole depth frame."""
