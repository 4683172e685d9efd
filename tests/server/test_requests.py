"""Who may ask, and what may be sent."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest

from tests.server.support import QUICK, answer, unzipped, zipped


def test_every_route_needs_the_token(server):
    assert server.url.startswith("http://127.0.0.1:")
    described = answer(server.http.get("/api/openapi.json"))["paths"]
    routes = [(method, path) for path, methods in described.items() for method in methods]
    routes += [
        ("get", path) for path in ("/", "/?token=é", "/api/openapi.json", "/static/app.js", "/netron/view.js")
    ]
    for method, path in routes:
        for headers in ({}, {"Authorization": f"Bearer {server.token[:-1]}"}, {"Authorization": "Bearer"}):
            assert server.stranger.request(method, path, headers=headers).status_code == 401, path


def test_host_and_origin_are_checked_even_with_the_token(server):
    port = server.url.rpartition(":")[2]
    for host in ("other.invalid", f"localhost.invalid:{port}", f"127.0.0.1:{port}@other.invalid", "0.0.0.0"):
        assert server.http.get("/api/jobs", headers={"Host": host}).status_code == 403
    for origin in ("http://other.invalid", "null", "http://127.0.0.1:1"):
        assert server.http.get("/api/jobs", headers={"Origin": origin}).status_code == 403
    own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert server.http.get("/api/jobs", headers=own).status_code == 200


def test_the_cookie_alone_changes_nothing(server):
    try:
        assert "httponly" in server.stranger.get(server.link).headers["Set-Cookie"].lower()
        assert server.stranger.get("/api/jobs").status_code == 200
        send = {"url": "/api/uploads?name=a.txt", "content": b"a"}
        assert server.stranger.post(**send).status_code == 403
        assert server.stranger.post(**send, headers={"Origin": server.url}).status_code == 201
    finally:
        server.stranger.cookies.clear()


def test_uploads_are_limited_whether_or_not_they_state_a_length(server):
    for content in (bytes(2_000_001), (bytes(100_001) for _ in range(20))):
        assert "limit of 2 MB" in answer(server.send("large.npz", content), 413)["detail"]
    assert not list(server.workspace.rglob("large.npz"))
    assert server.send("large.npz", (bytes(100_000) for _ in range(20))).status_code == 201
    assert server.http.post("/api/jobs", json={"model": "m" * 10**6}).status_code == 413


@pytest.mark.parametrize(
    "name",
    [
        "../a.npz",
        "/a.npz",
        "a\\b.npz",
        "..",
        "",
        "a\0.npz",
        "a" * 300,
        "a.py",
        "a.py:f",
        "a.pt",
        "a.h5",
        "a.RUNTIME.json",
    ],
)
def test_some_names_cannot_be_uploaded(server, name):
    assert server.send(name, b"content").status_code == 422


def tarred(*members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, kind, content in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, "../target", len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def test_archives_hold_only_plain_files_below_their_folder(server, tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    header = tarfile.TarInfo("header")
    header.type, header.size = tarfile.XHDTYPE, 10**9
    escapes = ("../escaped", "a/../../escaped", "..\\escaped", str(tmp_path / "escaped"))
    cases = [
        *(("a.zip", zipped({name: "x"}), "leads outside") for name in escapes),
        *(("a.tgz", tarred((name, tarfile.REGTYPE, b"x")), "leads outside") for name in escapes),
        *(
            ("a.tgz", tarred(("a", kind, b"")), "link")
            for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE)
        ),
        ("a.zip", zipped({link: "../target"}), "link"),
        ("a.zip", zipped({"a": bytes(1_500_000), "b": bytes(1_500_000)}), "over the limit"),
        ("a.tar.gz", tarred(("a", tarfile.REGTYPE, bytes(3_000_000))), "over the limit"),
        ("a.tgz", gzip.compress(header.tobuf()), "header is too large"),
        ("a.zip", zipped({"a": "x"}, zipfile.ZIP_BZIP2), "unusual compression"),
        ("a.zip", zipped({"a": "x", "a/b": "x"}), "twice"),
        ("a.zip", zipped({"a": "x"})[:-30], "damaged"),
        ("a.zip", zipped({}), "holds no files"),
    ]
    before = set((server.workspace / "uploads").iterdir())
    for name, content, message in cases:
        assert message in server.send(name, content).json()["detail"]
    assert set((server.workspace / "uploads").iterdir()) == before
    assert not list(tmp_path.parent.rglob("escaped"))


def test_ordinary_archives_are_read_right(server):
    tar = tarred(
        ("./", tarfile.DIRTYPE, b""),
        ("./set/é.csv", tarfile.REGTYPE, b"1"),
        ("./._set", tarfile.REGTYPE, b"x"),
    )
    from_a_mac = zipped({"set/é.csv": "1", "__MACOSX/set/._a": "x"}, encoding="utf-8")
    for name, content in (
        ("a.tar.gz", tar),
        ("a.ZIP", zipped({"set\\": "", "set\\é.csv": "1"})),
        ("a.zip", from_a_mac),
    ):
        stored = answer(server.send(name, content), 201)
        assert [file["name"] for file in stored["files"]] == [name, f"{name}/é.csv"]
        assert server.http.get(f"/api/files/{stored['reference']}/é.csv").content == b"1"


def test_only_uploads_outputs_and_the_library_can_be_read(server, library, model, tmp_path):
    (tmp_path / "secret.npz").write_text("secret")
    (library / "link.npz").symlink_to(tmp_path / "secret.npz")
    (library / "a").mkdir()
    (library / "a" / ".env").write_text("secret")
    database = "lpcore-server.sqlite"
    for reference in (
        *(database, f"{model}/../../../{database}", str(tmp_path / "secret.npz"), "library/link.npz"),
        *(f"library/../{tmp_path.name}/secret.npz", "library/a/.env", "library/a\\.env"),
    ):
        assert server.http.get(f"/api/files/{reference.replace('.', '%2E')}").status_code in (404, 422)
        assert server.refusal(model, {"data": reference}).startswith("data: ")
    assert "link.npz" not in json.dumps(answer(server.http.get("/api/files"))["library"])
    assert "link.npz" not in server.http.get("/api/folders/library").text
    assert b"secret" not in unzipped(server.http.get("/api/files/library").content).values()
    assert [server.http.get(path).status_code for path in ("/netron/server.py", "/static/..%2Fstore.py")] == [
        404,
        404,
    ]


def test_an_uploaded_page_is_never_served_as_one(server):
    headers = server.http.get(f"/api/files/{server.upload('a.html', b'<script></script>')}").headers
    assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert headers["Content-Disposition"].startswith("attachment")


def test_settings_that_name_code_or_other_places_are_refused(server, model, data, tmp_path):
    folder = server.upload(
        "code.zip", zipped({"code.py": "def f(): ...", "net.bin": "x", "config.json": "{}"})
    )
    code, outside = f"{folder}/code.py:f", str(tmp_path)
    cases = [
        *(({name: code}, "names Python code") for name in ("data", "calib", "holdout")),
        *(({name: code}, "must be one of") for name in ("metric", "strategy", "objective", "reader", "via")),
        *(({name: code}, "does not take") for name in ("eval_fn", "train-fn", "postprocess")),
        ({"out": outside}, "does not take"),
        ({"device": f"touch {outside}/ran --"}, "does not take"),
        ({"device_facts": {"cores": 1}}, "Unknown setting"),
        ({"timer": "device"}, "must be one of"),
        ({"scheduler": server.url.replace("http", "tcp")}, "does not take"),
        ({"allow_pickle": True}, "allow_pickle"),
        ({"config": code}, "Unknown setting"),
        ({"tokenizer": "owner/name"}, "none of the server's files"),
        ({"preprocess": "owner/name"}, "none of the server's files"),
        ({"set": {"images": {"root": outside}}}, "leads outside"),
        ({"set": {"coco.root": "../.."}}, "leads outside"),
        ({"set": {"images@calib": {"root": outside}}}, "leads outside"),
        *(({"label_names": names}, "leads outside") for names in (outside, f"{outside},", [outside])),
        ({"set": [f"images.root={outside}"]}, "must be a mapping"),
        ({"workers": 10**6}, "at most"),
        ({"max_los": "1%"}, "Did you mean 'max_loss'"),
    ]
    for settings, message in cases:
        assert message in server.refusal(model, data | settings), settings
    for other in (folder, f"{folder}/net.bin", f"{folder}/code.py"):
        assert "--library" in server.refusal(other, data)
    assert "names Python code" in server.refusal(code, data)
    for odd in ("\ud800", float("nan")):  # which no later listing could show
        order = json.dumps({"model": model, "settings": data | {"max_loss": odd}})
        assert (
            server.http.post(
                "/api/jobs", content=order, headers={"Content-Type": "application/json"}
            ).status_code
            == 422
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("eval_fn: code.py:f", "does not take eval_fn"),
        ("calib: code.py:f", "names Python code"),
        ("calib: ../../lpcore-server.sqlite", "calib cannot be used"),
        ("label_names: ../../lpcore-server.sqlite", "label_names cannot be used"),
        ("seed: !!python/object/apply:builtins.int [1]", "not valid YAML"),
    ],
)
def test_a_config_file_may_say_no_more_than_a_request(server, model, data, text, message):
    assert message in server.refusal(model, QUICK | data, config=server.upload("run.yaml", text.encode()))


def test_a_new_plugins_options_are_offered_only_where_they_are_plainly_harmless(server):
    from lpcore_server import catalogue

    def part(kind, **types):
        common = {"help": "", "flag": True, "many": False, "choices": []}
        options = {
            f"{kind}.{name}": common | {"type": type, "path": name == "table"} for name, type in types.items()
        }
        return {"kind": kind, "name": kind, "summary": "", "lacks": [], "error": None, "options": options}

    core = answer(server.http.get("/api/plugins"))["plugins"][0]
    parts = [
        part("adaptor", allow_pickle="boolean", eager="boolean", table="text"),
        part(
            "reader", rows="integer", shuffle="boolean", trust_code="boolean", hook="text", rows_of="integer"
        ),
        part("metric", rows_of="text", anything="other"),
    ]
    offered = catalogue.of([core, {"provides": parts}])
    assert {"rows", "shuffle", "reader.rows_of"} <= offered.fields.keys()
    assert offered.fields["table"].library_only
    refused = {"allow_pickle", "adaptor.allow_pickle", "eager", "trust_code", "hook", "rows_of", "anything"}
    assert refused <= offered.withheld - offered.fields.keys()


@pytest.mark.parametrize("command", ["apply", "report", "--help"])
def test_only_a_space_or_a_conversion_is_a_job(server, model, data, command):
    assert "must be one of tune, prune, runtime, convert" in server.refusal(model, data, command=command)


def test_settings_are_never_read_as_another_tools_config(server, model, data, tmp_path):
    installed = pytest.importorskip("lpcore_server.installed")
    pytest.importorskip("lpcore_compat")
    assert server.run(model, QUICK | data | {"table.inputs": {"framework": "1"}})["status"] == "met"
    (other := tmp_path / "conf.yaml").write_text("framework: pytorch")
    assert installed.config_format_of(other) == "ilit"  # which the queue would refuse
