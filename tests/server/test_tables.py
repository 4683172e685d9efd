"""Tables that native code reads, in a confined job."""

import io

import pytest

from tests.server.support import QUICK, SAMPLES

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")
openpyxl = pytest.importorskip("openpyxl")


@pytest.mark.parametrize("name", ["eval.parquet", "eval.xlsx"])
def test_an_uploaded_table_is_read(server, model, name):
    file = io.BytesIO()
    if name.endswith(".parquet"):
        parquet.write_table(pa.table({"x": list(SAMPLES)}), file)
    else:
        book = openpyxl.Workbook()
        for row in SAMPLES.tolist():
            book.active.append(row)
        book.save(file)
    job = server.run(model, QUICK | {"data": server.upload(name, file.getvalue())})
    assert job["status"] == "met", job["log"]
