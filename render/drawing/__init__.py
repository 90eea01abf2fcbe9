"""Drawing one model, as cheaply as its looks allow."""
