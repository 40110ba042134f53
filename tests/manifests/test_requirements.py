import pytest

from gpuresolve.errors import InputError
from gpuresolve.manifests.formats import read_manifest
from gpuresolve.manifests.requirements import MAX_INCLUDE_DEPTH, parse_requirements
from gpuresolve.model.origin import Origin

DIGEST = "ab" * 32
PLAIN = "torch==2.1.0\nnumpy>=1.20,<2\n"


def texts(entries):
    return [str(entry.requirement) for entry in entries]


def test_entries_keep_their_lines_hashes_extras_and_markers():
    manifest = parse_requirements(
        "# models\n\n"
        "transformers[torch] >= 4.30  # why\n"
        f"numpy==1.26.4 \\\n    --hash=sha256:{DIGEST} \\\n    --hash sha256:{DIGEST.upper()}\n"
        "    # via torch\n"
        "triton; sys_platform == 'linux'\n",
        "r.txt",
    )
    assert [(str(e.requirement), str(e.origin), e.hashes) for e in manifest.requirements] == [
        ("transformers[torch]>=4.30", "r.txt:3", ()),
        ("numpy==1.26.4", "r.txt:4", (f"sha256:{DIGEST}",) * 2),
        ('triton; sys_platform == "linux"', "r.txt:8", ()),
    ]


def test_options_in_every_spelling():
    manifest = parse_requirements(
        "-ihttps://a.example/simple\n--extra-index=https://${TOKEN}@b.example/\n"
        "torch -f https://c.example/links.html\n--pre --only-binary :all:\n",
        "r.txt",
    )
    assert manifest.index_url.value == "https://a.example/simple"
    assert [each.value for each in manifest.extra_index_urls] == ["https://${TOKEN}@b.example/"]
    assert manifest.find_links == [("https://c.example/links.html", Origin("r.txt", 3))]
    assert [each.value for each in manifest.options] == ["--pre", "--only-binary :all:"]


@pytest.mark.parametrize(
    ("line", "name", "url"),
    [
        ("a @ https://h.example/a.zip#sha256=0", "a", "https://h.example/a.zip#sha256=0"),
        ("git+https://h.example/r.git@v1#egg=a", "a", "git+https://h.example/r.git@v1#egg=a"),
        (
            "https://h.example/a_b-1%2Bcu1-py3-none-any.whl ; os_name == 'posix'",
            "a-b",
            "https://h.example/a_b-1%2Bcu1-py3-none-any.whl",
        ),
    ],
)
def test_urls_that_name_their_package(line, name, url):
    [entry] = parse_requirements(line, "r.txt").requirements
    assert (entry.requirement.name, entry.requirement.url) == (name, url)


def test_a_wheels_path_is_relative_to_the_file(tmp_path):
    manifest = parse_requirements(r"dist\a-1-py3-none-any.whl[x]", str(tmp_path / "r.txt"))
    assert texts(manifest.requirements) == [f"a[x] @ {tmp_path.as_uri()}/dist/a-1-py3-none-any.whl"]


@pytest.mark.parametrize("line", ["-e .", ".[dev]", "git+ssh://git@h.example/r.git", "a.tar.gz"])
def test_what_only_a_build_would_name_is_kept_apart(line):
    manifest = parse_requirements(line, "r.txt")
    assert (manifest.requirements, [each.value for each in manifest.unnamed]) == ([], [line])


def test_includes_are_relative_to_the_including_file_and_read_once(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "r.txt").write_text("-r sub/a.txt\n-r sub/b.txt\n")
    (tmp_path / "sub/a.txt").write_text("-r b.txt\n-c ../c.txt\n")
    (tmp_path / "sub/b.txt").write_text("\ntorch\n")
    (tmp_path / "c.txt").write_text("numpy<2\n")
    manifest = read_manifest(tmp_path / "r.txt")
    assert [e.origin for e in manifest.requirements] == [Origin(str(tmp_path / "sub/b.txt"), 2)]
    assert texts(manifest.constraints) == ["numpy<2"]


def test_a_circle_of_includes_is_named(tmp_path):
    (tmp_path / "a.txt").write_text("-r b.txt\n")
    (tmp_path / "b.txt").write_text("x\n-r a.txt\n")
    with pytest.raises(InputError, match=r"b.txt:2: .*a.txt includes itself"):
        read_manifest(tmp_path / "a.txt")


def test_includes_have_a_depth_limit(tmp_path):
    for number in range(MAX_INCLUDE_DEPTH + 2):
        (tmp_path / f"{number}.txt").write_text(f"-r {number + 1}.txt\n")
    with pytest.raises(InputError, match="nested more than 20 deep"):
        read_manifest(tmp_path / "0.txt")


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode(),
        f"```text\n{PLAIN}```\n".encode(),
        f"(env) me@box:~/work$ pip freeze\n{PLAIN}(env) me@box:~/work$ ".encode(),
        f"PS C:\\work> type requirements.txt\n{PLAIN}".encode(),
        "".join(f"\u00a0 {line}\t\n" for line in PLAIN.split()).encode(),
    ],
)
def test_saved_and_pasted_forms_read_alike(tmp_path, data):
    (tmp_path / "r.txt").write_bytes(data)
    assert texts(read_manifest(tmp_path / "r.txt").requirements) == [
        "torch==2.1.0",
        "numpy<2,>=1.20",
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("torch=1.7.1", "pip writes =="),
        ("torch   2.1.0", "pip freeze"),
        ("My requirements", "title"),
        ("pip install torch", "is a command"),
        ("--extra-indx-url x", "did you mean --extra-index-url"),
        ("-r", "--requirement needs a value"),
        ("-r missing.txt", "cannot read missing.txt"),
        ("-r https://me:secret@h.example/r.txt", "only files are read"),
        ("a --hash=sha256:12", "is not a hash"),
        (f"--hash=sha256:{DIGEST}", "follows no requirement"),
        ("-f 'open", "not closed"),
        ("-f http://[", "is not a URL"),
        ("bad.whl", "not a wheel's name"),
        ("a; " + "(" * 2000, "is not a requirement"),
        pytest.param("a" + " " * 10**6 + "x", "longer than 4096", id="a megabyte of spaces"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(line, said):
    with pytest.raises(InputError, match=r"^r.txt:2: ") as caught:
        parse_requirements(f"numpy\n{line}\nscipy\n", "r.txt")
    assert said in f"{caught.value} {caught.value.hint}"
    assert "secret" not in str(caught.value)
