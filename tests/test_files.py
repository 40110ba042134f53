import pytest

from gpuresolve.errors import InputError
from gpuresolve.files import read_text


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
def test_every_unicode_encoding_gives_the_same_text(tmp_path, encoding):
    (tmp_path / "r.txt").write_bytes("torch  # café\r\nnumpy\r".encode(encoding))
    assert read_text(tmp_path / "r.txt") == "torch  # café\nnumpy\n"


def test_a_stray_byte_spoils_only_itself(tmp_path):
    (tmp_path / "r.txt").write_bytes("./café.whl".encode() + b"  # \xe9")
    assert read_text(tmp_path / "r.txt") == "./café.whl  # \ufffd"


@pytest.mark.parametrize("lines", [1, 200])
def test_utf_16_appended_to_utf_8_is_named(tmp_path, lines):
    (tmp_path / "r.txt").write_bytes(b"torch\n" + "numpy\r\n".encode("utf-16-le") * lines)
    with pytest.raises(InputError, match="PowerShell's `>>`"):
        read_text(tmp_path / "r.txt")
