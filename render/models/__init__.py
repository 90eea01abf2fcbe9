"""An object model: a mesh with its size and its symmetries."""
