"""The target `cuda`: float16, bfloat16 and int8 products, in a TorchScript file that runs wherever it is loaded."""
