import os
from pathlib import Path

import pytest

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")


@pytest.fixture(scope="session", autouse=True)
def _no_cache_of_the_user(tmp_path_factory):
    os.environ["LPCORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LPCORE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def every_report_is_written(caplog):
    """A fault in the report costs a run only a warning, which no other test would notice."""
    yield
    assert not [r.message for r in caplog.get_records("call") if "report was not written" in r.message]


@pytest.fixture(scope="session")
def assets():
    """The folder of public data and models, which is not part of the project."""
    if folder := os.environ.get("LPCORE_ASSETS"):
        return Path(folder)
    if os.environ.get("LPCORE_REQUIRE_ASSETS"):
        pytest.fail("LPCORE_ASSETS must be set here")
    pytest.skip("LPCORE_ASSETS is not set")
