import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from xpnlp import datasets
from xpnlp.errors import InputError

pytest.importorskip("pooch")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A local server in place of the real sites. Returns the function that publishes a file."""
    folder = tmp_path / "site"
    folder.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in ("PTB_URL", "MULTI30K_URL", "TEXT8_URL"):
        monkeypatch.setattr(datasets, name, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("XPNLP_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, data):
        assert name in datasets.SHA256
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        monkeypatch.setitem(datasets.SHA256, name, hashlib.sha256(data).hexdigest())
        return folder / name

    yield publish
    server.shutdown()
    server.server_close()


def test_each_set_is_fetched_unpacked_and_kept(site, tmp_path):
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.writestr("text8", "eight")
    served = [
        site("ptb.valid.txt", b"treebank"),
        site("val.en.gz", b"dog"),
        site("val.de.gz", b"Hund"),
        site("text8.zip", (tmp_path / "archive").read_bytes()),
    ]
    for _ in range(2):
        paths = datasets.ptb("valid"), *datasets.multi30k("valid"), datasets.text8()
        assert [path.read_text() for path in paths] == ["treebank", "dog", "Hund", "eight"]
        for file in served:
            file.unlink(missing_ok=True)


def test_a_wrong_or_missing_file_leaves_nothing_behind(site, tmp_path):
    with pytest.raises(InputError, match=r"cannot download .*404"):
        datasets.ptb()
    site("ptb.train.txt", b"right").write_bytes(b"wrong")
    with pytest.raises(InputError, match="has the checksum"):
        datasets.ptb()
    assert list((tmp_path / "cache/ptb").iterdir()) == []
