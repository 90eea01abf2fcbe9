"""The published hand data sets, and hands as the store holds them."""
