"""What a model's clusters mean, from passes over the rows that hold only a piece at a time."""
