import functools

import pytest

from tests.openvino.support import Opened


@pytest.fixture
def opened(tmp_path):
    return functools.partial(Opened, tmp_path)
