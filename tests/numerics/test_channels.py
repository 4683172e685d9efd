"""Scales for channels, and the mean patch that a bias is corrected by."""

import numpy as np
import pytest

from lpcore.numerics import Window
from lpcore.numerics.balance import ChannelStats, Consumer, balancing_scales
from lpcore.numerics.patches import mean_patch, sample_patches


@pytest.mark.parametrize("seed", range(20))
def test_the_mean_patch_is_the_mean_of_all_patches(seed):
    rng = np.random.default_rng(seed)
    axes = rng.integers(1, 4)
    kernel, strides, dilations = (tuple(rng.integers(1, 4, axes).tolist()) for _ in range(3))
    window = Window(kernel, strides, dilations, tuple(map(tuple, rng.integers(0, 3, (axes, 2)).tolist())))
    image = rng.standard_normal((3, *rng.integers(7, 11, axes)))
    patches = sample_patches(image[None], window, 10**6, rng)
    np.testing.assert_allclose(mean_patch(image, window), patches.mean(axis=0), atol=1e-12)


def scales_for(peaks, **keywords):
    """For a depthwise convolution in whose output all channels count alike."""
    typical = np.median(peaks, axis=0)
    stats = ChannelStats(peaks, typical**2 / 9, False, 49 * len(peaks))
    consumer = Consumer.of(np.ones((len(typical), 1, 9)) / typical.reshape(-1, 1, 1), stats)
    return balancing_scales([consumer], [], 100, per_channel=True, **keywords)


SIZES = np.geomspace(0.02, 1, 64)


def test_steady_channels_are_levelled():
    peaks = SIZES * np.random.default_rng(0).uniform(0.95, 1, (100, 64))
    assert np.ptp(np.log(SIZES / scales_for(peaks))) < 0.1
    assert scales_for(peaks, least_gain=0.5) is None


def test_channels_that_flare_up_on_single_samples_keep_their_room():
    peaks = np.tile(SIZES, (100, 1))
    peaks[np.arange(32), np.arange(32)] = 0.5
    scales = scales_for(peaks)
    assert scales is None or scales[32] / scales.max() > 0.45
