"""The stacked PointNet, its fields and its losses."""
