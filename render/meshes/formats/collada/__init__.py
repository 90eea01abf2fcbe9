"""COLLADA: DAE, and ZAE, which is a DAE zipped with its textures."""
