"""Whole frames with several instances among other things: what they hold, and how they are drawn and stored."""
