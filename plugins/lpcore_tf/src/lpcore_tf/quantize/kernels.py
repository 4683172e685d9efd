"""LiteRT's int8 kernels, by what each demands of its tensors' grids."""

from lpcore_tf.flatbuffer import Node, Tensor


def _kinds(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Each has symmetric weights at input 1 and a 32-bit bias. The values are the places of its input and its bias.
PRODUCTS = {
    "CONV_2D": (0, 2),
    "DEPTHWISE_CONV_2D": (0, 2),
    "FULLY_CONNECTED": (0, 2),
    "TRANSPOSE_CONV": (2, 3),
}
# The versions in which they learnt int8, and int8 weights with float inputs.
VERSIONS = {
    "static": {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4, "TRANSPOSE_CONV": 2},
    "dynamic": {"CONV_2D": 5, "DEPTHWISE_CONV_2D": 6, "FULLY_CONNECTED": 12},
}
# Any grid for each tensor.
RESCALING = _kinds("""
    ADD SUB MUL DIV SQUARED_DIFFERENCE BATCH_MATMUL MEAN SUM ABS EXP LOG SQRT RSQRT
    RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 PRELU LEAKY_RELU HARD_SWISH ELU GELU
""")
# The output's scale and zero point are prescribed.
FIXED = {
    "SOFTMAX": (1 / 256, -128),
    "LOGISTIC": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "L2_NORMALIZATION": (1 / 128, 0),
    "LOG_SOFTMAX": (16 / 256, 127),
}
# Every input must be on the output's grid.
JOINS = _kinds("CONCATENATION PACK MAXIMUM MINIMUM PADV2 SELECT SELECT_V2")
# These move, pick or average the values of one input, and keep its grid.
MOVES = _kinds("""
    RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE SLICE STRIDED_SLICE SPLIT SPLIT_V UNPACK GATHER GATHER_ND TILE
    BROADCAST_TO REVERSE_V2 PAD MIRROR_PAD DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND
    MAX_POOL_2D AVERAGE_POOL_2D REDUCE_MAX REDUCE_MIN RESIZE_NEAREST_NEIGHBOR RESIZE_BILINEAR
    SHAPE RANK ARG_MAX ARG_MIN
""")


def floats(tensors: tuple[Tensor | None, ...]) -> list[Tensor]:
    return [
        tensor for tensor in tensors if tensor and tensor.dtype.startswith(("float", "bfloat", "complex"))
    ]


def moved(node: Node) -> Tensor | None:
    """The input of an operator that can run on its integers as they are."""
    found = floats(node.inputs)
    return found[0] if node.kind in MOVES and len(found) == 1 and found[0].data is None else None


def is_integer(node: Node) -> bool:
    computes = node.kind not in {"QUANTIZE", "DEQUANTIZE", *MOVES}
    return computes and any(
        tensor and tensor.dtype == "int8" and tensor.quantization for tensor in node.inputs
    )


def has_integer_weights(node: Node) -> bool:
    return any(tensor and tensor.data is not None and tensor.quantization for tensor in node.inputs)


def has_computed_divisor(node: Node) -> bool:
    """Whether it is a division whose int8 kernel could raise: silence can round its divisor to zero."""
    return node.kind == "DIV" and (divisor := node.operand(1)) is not None and divisor.data is None
