"""What the samples of a data set show: poses, lights and backgrounds."""
