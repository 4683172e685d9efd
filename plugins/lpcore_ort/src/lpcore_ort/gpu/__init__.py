"""The targets `cuda`, `tensorrt` and `webgpu`: float16 arithmetic, and TensorRT's form of int8."""
