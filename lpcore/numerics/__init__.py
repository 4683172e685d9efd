"""The arithmetic of quantization, in NumPy alone, for every backend."""

from lpcore.data.binding import normalised_mse
from lpcore.numerics.compensation import round_compensated
from lpcore.numerics.divergence import SAME_OUTPUT, are_probabilities, relative_error, softmax_divergence
from lpcore.numerics.histogram import Histogram
from lpcore.numerics.moments import Moments
from lpcore.numerics.patches import Window
from lpcore.numerics.quantize import Grid, fit_grid
from lpcore.numerics.ranges import calibrate
from lpcore.numerics.requantization import ROUNDINGS, fixed_point, requantize
from lpcore.numerics.resizing import resized
from lpcore.numerics.weights import WeightFormat, weight_grid

__all__ = [
    "ROUNDINGS",
    "SAME_OUTPUT",
    "Grid",
    "Histogram",
    "Moments",
    "WeightFormat",
    "Window",
    "are_probabilities",
    "calibrate",
    "fit_grid",
    "fixed_point",
    "normalised_mse",
    "relative_error",
    "requantize",
    "resized",
    "round_compensated",
    "softmax_divergence",
    "weight_grid",
]
