"""A variable stays a variable, and no output, message or cache entry holds a secret."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gpuresolve.catalog.data import find_cache_folder
from gpuresolve.emit.templating import shell_quote_url
from gpuresolve.redaction import redact
from tests.support.index_server import status
from tests.support.wheels import wheel

SECRET = "s3cr3t+="
TARGET = "--gpu A100 --driver 580 --platform linux-64 --python 3.11 --retries 0"


@pytest.fixture
def mirror(shop, monkeypatch):
    """Its token is in the path of its pages, and elsewhere in that of its files."""
    monkeypatch.setenv("TOKEN", SECRET)
    shop.add("lib", "1", index=f"/{SECRET}/simple")
    url = f"{shop.server.url}/${{TOKEN}}/simple"
    (shop.folder / "r.txt").write_text(f"--index-url {url}\nlib\n")
    return url


def cached():
    return b"".join(path.read_bytes() for path in find_cache_folder().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "words", ["", "--emit pip", "--emit pip-lock", "--emit docker", "--emit conda"]
)
def test_a_variable_stays_one(mirror, cli, words):
    outcome = cli(f"-r r.txt {TARGET} {words}")
    assert (outcome.status, mirror in outcome.out) == (0, True), outcome.err
    assert "s3cr3t" not in outcome.out + outcome.err
    assert b"s3cr3t" not in cached()


@pytest.mark.parametrize("form", ["pylock", "uv"])
def test_a_format_that_cannot_hold_a_variable_is_refused(mirror, cli, form):
    outcome = cli(f"-r r.txt {TARGET} --emit {form}")
    assert (outcome.status, outcome.out, "s3cr3t" in outcome.err) == (1, "", False)
    assert "needs ${TOKEN}" in outcome.err


@pytest.mark.parametrize("form", ["pip", "pip-lock"])
@pytest.mark.parametrize(
    "lines",
    [
        "--index-url {root}/${{TOKEN}}/simple\nlib",
        "--index-url ${{INDEX}}\nlib",
        "-i {root}/simple\n--extra-index-url {root}/${{TOKEN}}/simple\nlib",
        "-i {root}/simple\nlib @ {root}/files/${{TOKEN}}/simple/lib-1-py3-none-any.whl",
    ],
)
def test_pip_installs_the_output_by_the_variable(shop, mirror, cli, monkeypatch, form, lines):
    monkeypatch.setenv("INDEX", f"{shop.server.url}/{SECRET}/simple")
    (shop.folder / "r.txt").write_text(lines.format(root=shop.server.url))
    assert cli(f"-r r.txt {TARGET} --emit {form} -o out").status == 0
    assert "s3cr3t" not in Path("out").read_text()
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-cache-dir", "--target", "site"]
    subprocess.run([*pip, "-r", "out"], check=True)
    assert Path("site/lib-1.dist-info").is_dir()


def test_a_projects_outputs_hold_the_variable_and_its_image_a_secret(shop, mirror, cli):
    Path("pyproject.toml").write_text(
        '[tool.gpuresolve]\nfiles = ["r.txt"]\nplatform = "linux-64"\npython = "3.11"\n'
        'targets.a = { cpu = true, outputs = ["pip-lock", "pip", "docker"] }'
    )
    assert cli("lock").status == 0
    assert "s3cr3t" not in "".join(path.read_text() for path in Path().glob("*.a*"))
    assert f"--index-url {mirror}\n" in Path("requirements.a.lock").read_text()
    assert "RUN --mount=type=secret,id=TOKEN," in Path("Dockerfile.a").read_text()


def test_a_dockerfiles_command_reads_the_secret_and_expands_it(shop, mirror, cli):
    text = cli(f"-r r.txt {TARGET} --emit docker").out
    assert "docker build --secret id=TOKEN,env=TOKEN " in text
    script = re.search(r"RUN --mount=type=secret,id=TOKEN\S* (.*)", text.replace("\\\n", ""))[1]
    Path("TOKEN").write_text("from the secret")
    script = script.replace("/run/secrets/", "").replace("python -m pip", "echo")
    said = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert f"--index-url {shop.server.url}/from the secret/simple lib==1" in said


def test_the_shell_expands_nothing_but_the_variable():
    word = "https://h/$(id)`id`\"$HOME\\/${TOKEN}/'"
    script, variables = f"printf %s {shell_quote_url(word)}", {**os.environ, "TOKEN": "t"}
    said = subprocess.run(["sh", "-c", script], capture_output=True, env=variables, check=True)
    assert said.stdout.decode() == word.replace("${TOKEN}", "t")


@pytest.mark.parametrize("failing", ["*/simple/lib/", "/files/*"])
@pytest.mark.parametrize("code", [404, 500])
def test_an_error_names_the_variable(shop, mirror, cli, failing, code):
    shop.server.fail(failing, status(code))
    outcome = cli(f"-r r.txt {TARGET} --emit pip-lock")
    assert (bool(outcome.status), "s3cr3t" in outcome.err) == (True, False)
    assert "/${TOKEN}/simple" in outcome.err


@pytest.mark.parametrize(
    "words",
    [
        "lock --index-url {url}",
        "lock --project {url}",
        "check {url}",
        "check --framework 'torch @ {url}' --gpu T4 --json",
        "diagnose {url}",
        "detect --machine {url}",
        "-r {url}",
        "--framework {url}",
        "--framework 'torch @ {url}' --gpu T4",
        "--framework torch --gpu {url}",
        "list {url}",
        "{url}",
    ],
)
@pytest.mark.parametrize(
    "url", ["https://me:s3cr3t@h.example/a", "https://h.example/a?token=s3cr3t"]
)
def test_no_message_repeats_a_password(cli, words, url):
    outcome = cli(words.format(url=url))
    assert "s3cr3t" not in outcome.out + outcome.err
    assert outcome.out + outcome.err


def test_a_logs_password_is_not_quoted(cli, tmp_path):
    log = tmp_path / "log"
    log.write_text(
        "https://me:s3cr3t@h.example: no kernel image is available for execution on the device"
    )
    for words in ("", "--json"):
        out = cli(f"diagnose --gpu T4 {words}", log).out
        assert ("h.example" in out, "s3cr3t" in out) == (True, False)


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("see https://me:p/w#'@h/a.", "see https://h/a."),
        ("https:/me:pw@h/a: gone", "https:/h/a: gone"),
        ("'https://h/t/abc/c?x=1&sig=2', so", "'https://h/c?x=1', so"),
        ("looked in file:///data/t/wheels", None),
        ("git+ssh://git@h/a.git@v1 https://h:80/a@b https://me:${PW}@h C:/me@home", None),
    ],
)
def test_redaction_keeps_all_else(text, redacted):
    assert redact(text) == (redacted or text)


def test_signed_links_are_not_cached(shop):
    made = wheel("signed", "1")
    url = f"{shop.server.add(made)}?X-Amz-Expires=9&X-Amz-Signature=s3cr3t"
    page = {"files": [{"filename": made.filename, "url": url, "hashes": {"sha256": made.sha256}}]}
    shop.server.put("/simple/signed/", json.dumps(page).encode(), "application/json")
    assert shop.pins("signed") == {"signed": "1"}
    assert b"s3cr3t" not in cached()


def test_a_link_may_repeat_a_part_of_a_variable_that_is_a_whole_address(
    shop, mirror, cli, monkeypatch
):
    monkeypatch.setenv("PAGE", f"{shop.server.url}/{SECRET}/simple/lib/")
    Path("r.txt").write_text(f"-i {shop.server.simple}\n--find-links ${{PAGE}}\nlib\n")
    outcome = cli(f"-r r.txt {TARGET} --emit pylock")
    assert (outcome.status, outcome.out, "s3cr3t" in outcome.err) == (1, "", False)
    assert "--find-links ${PAGE}\n" in cli(f"-r r.txt {TARGET} --emit pip-lock").out
    assert b"s3cr3t" not in cached()
