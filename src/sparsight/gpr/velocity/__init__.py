"""Finding the velocity of the ground from the data."""
