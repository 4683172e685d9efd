"""What a model's declared inputs and outputs say about it."""

from lpcore import ReadRequest, TensorSpec

EMBEDDING_WORDS = ("hidden_state", "embed", "pooler", "pooled")
NARROWEST_EMBEDDING = 64
NEW_TOKENS, SURPRISE = "max_new_tokens", "surprise"  # an input and an output of a model that generates


def fixed(spec: TensorSpec, axis: int) -> int | None:
    """The length of an axis, unless it is dynamic or absent."""
    shape = spec.shape or ()
    length = shape[axis] if -len(shape) <= axis < len(shape) else None
    return length if isinstance(length, int) and length > 0 else None


def assumed(spec: TensorSpec, dtype: str, shape: tuple[int | None, ...] | None = None) -> TensorSpec:
    """The input, with the type and shape that are usual for the data if the model leaves it open."""
    return TensorSpec(spec.name, dtype, spec.shape or shape) if spec.dtype == "any" else spec


def output_width(request: ReadRequest) -> int | None:
    """How many scores the first output has for a sample or a position."""
    if not request.outputs or not (spec := request.outputs[0]).shape or "float" not in spec.dtype:
        return None
    if len(spec.shape) == 1:
        return 1
    return fixed(spec, 1 if spec.shape[2:] == (1, 1) else -1)


def class_count(request: ReadRequest) -> int | None:
    """How many classes the model tells apart. A single score stands for two classes."""
    width = output_width(request)
    return width and max(width, 2)


def embeds(request: ReadRequest) -> bool:
    """Whether a text model answers with embeddings rather than with scores."""
    names = " ".join(spec.name.lower() for spec in request.outputs)
    if "logits" in names:
        return False
    return (
        any(word in names for word in EMBEDDING_WORDS) or (output_width(request) or 0) >= NARROWEST_EMBEDDING
    )


def generates(request: ReadRequest) -> bool:
    return any(spec.name == NEW_TOKENS for spec in request.inputs)


def is_decoder_only(request: ReadRequest) -> bool:
    """Whether a model that generates also tells how surprising its input is."""
    return any(spec.name == SURPRISE for spec in request.outputs)


def describe_inputs(request: ReadRequest) -> str:
    return "; ".join(map(str, request.inputs))
