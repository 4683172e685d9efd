"""The TensorFlow backend: a Keras ResNet-50, and small models beside their makers' int8 files."""
