import pytest


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return tmp_path_factory.mktemp("library")


@pytest.fixture(scope="session")
def server(tmp_path_factory, library):
    from tests.server.support import Server

    server = Server(tmp_path_factory.mktemp("workspace"), "--library", library, "--max-upload", "2")
    yield server
    server.stop()


@pytest.fixture
def model(server):
    from tests.server.support import perceptron

    return server.upload("net.onnx", perceptron().SerializeToString())


@pytest.fixture
def data(server):
    from tests.server.support import SAMPLES, npz

    return {"data": server.upload("eval.npz", npz(x=SAMPLES))}


@pytest.fixture
def classifier(server):
    from tests.server.support import image_classifier

    pytest.importorskip("lpcore_tasks")
    return server.upload("classifier.onnx", image_classifier().SerializeToString())


@pytest.fixture(scope="module")
def browser():
    from tests.server.pages import chromium

    yield from chromium()


@pytest.fixture
def page(browser, server):
    from tests.server.pages import signed_in

    yield from signed_in(browser, server)
