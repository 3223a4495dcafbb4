"""Small convolutional networks: layers, gradients and the optimiser."""
