"""The options of the backends, and those of their space."""

from attrs import frozen

from lpcore import option


@frozen
class Options:
    prompt_tokens: int = option(64, "For timing on running text: the length of the prompt.", flag=True)
    decode_tokens: int = option(64, "For timing on running text: how many tokens are decoded.", flag=True)
    greedy: bool = option(False, "Decode greedily, though the model's authors use a beam search.", flag=True)

    def __attrs_post_init__(self) -> None:
        if min(self.prompt_tokens, self.decode_tokens) < 1:
            raise ValueError("prompt_tokens and decode_tokens must be at least 1")


@frozen
class RoundingOptions:
    fuse: bool = option(True, "Fuse attention and norms, where that gives the same outputs.")
    clip_weights: bool = option(True, "Search each block's scale and zero point.")
    compensate: bool = option(True, "Round weights so that their errors cancel in the layer's output.")
    order: bool = option(True, "Round the weights of the strongest inputs first.")
    smooth: bool = option(True, "Move the outliers of a layer's input into its weights.")
