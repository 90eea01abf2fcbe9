"""The only code that talks to OpenGL."""
