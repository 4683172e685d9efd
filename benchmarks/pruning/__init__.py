"""Pruning in PyTorch: with training on Fashion-MNIST, and without on ResNet-50."""
