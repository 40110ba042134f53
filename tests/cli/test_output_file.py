import pytest

PLAN = "--framework torch==1.7.1 --gpu A100 --platform linux-64"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("pip", "pyproject.toml"),
        ("pylock", "PyProject.toml"),
        ("pip", "environment.yml"),
        ("pip", "setup.py"),
        ("pip-lock", "uv.lock"),
        ("uv", "uv.toml"),
        ("conda", "requirements-dev.txt"),
        ("conda", "conda-lock.yml"),
        ("conda-lock", "environment.yml"),
        ("json", "Dockerfile.gpu"),
        ("docker", "plan.json"),
    ],
)
def test_another_formats_name_is_refused(cli, tmp_path, form, name):
    (tmp_path / name).write_text("mine")
    outcome = cli(f"{PLAN} --emit {form} -o {name}")
    assert (outcome.status, (tmp_path / name).read_text()) == (2, "mine")
    assert f"{name} is the name of another kind of file" in outcome.err


def test_a_link_does_not_hide_the_name(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text("mine")
    (tmp_path / "out").symlink_to("pyproject.toml")
    assert cli(f"{PLAN} --emit pip -o out").status == 2


@pytest.mark.parametrize("words", ["--emit pip", "--emit docker", "--emit json", ""])
def test_only_a_file_of_the_users_own_is_replaced_aloud(cli, tmp_path, words):
    (tmp_path / "out").write_text("mine")
    assert "replaced out, which gpuresolve did not write" in cli(f"{PLAN} {words} -o out").err
    again = cli(f"{PLAN} {words} -o out")
    assert (again.status, "replaced" in again.err) == (0, False)


@pytest.mark.parametrize("name", ["base.txt", "node.txt"])
def test_no_input_is_replaced(cli, tmp_path, name):
    files = {"r.txt": "-r base.txt", "base.txt": "torch", "node.txt": "GPU 0: Tesla T4 (UUID: x)"}
    for each, text in files.items():
        (tmp_path / each).write_text(text)
    outcome = cli(f"-r r.txt --machine node.txt --emit pip -o {name}")
    assert (outcome.status, (tmp_path / name).read_text()) == (2, files[name])
