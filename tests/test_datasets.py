import hashlib
import runpy
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from conftest import ROOT, generate, read

fetch = runpy.run_path(str(ROOT / "datasets" / "fetch.py"))["fetch"]


def test_the_sample_is_what_the_generator_writes(tmp_path):
    for file in generate(tmp_path).iterdir():
        assert file.read_text() == (ROOT / "datasets" / "sample" / file.name).read_text()


def test_a_download_is_checked_and_loses_the_columns_that_hint(tmp_path, monkeypatch):
    monkeypatch.delenv("SCBLOCK_DATA", raising=False)
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name in ("tableA", "tableB", "train", "valid", "test"):
            archive.writestr(f"set/{name}.csv", "id,cluster_id,title,page_url\n007,5,fan,x\n")
    checksum = hashlib.sha256((tmp_path / "set.zip").read_bytes()).hexdigest()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        manifest = {
            name: {"url": url, "files": {"set.zip": own}} for name, own in (("ok", checksum), ("bad", "0" * 64))
        }
        folder = fetch("ok", None, tmp_path / "downloads", manifest)
        with pytest.raises(ValueError, match="does not match"):
            fetch("bad", None, tmp_path / "downloads", manifest)
        server.shutdown()
    assert read(folder / "tableA.csv").to_dict("records") == [{"id": "007", "title": "fan"}]
    monkeypatch.setenv("SCBLOCK_DATA", str(tmp_path / "downloads"))
    assert fetch("ok", None, tmp_path / "elsewhere", manifest) == folder
