"""From depth to the sampled, grouped cloud that the PointNet reads."""
