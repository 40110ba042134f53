import pytest

from gpuresolve.errors import InputError
from gpuresolve.manifests.formats import parse_install_step
from gpuresolve.net.settings import load_conda_config

SQUARE = f"dependencies:\n- &a {{pip: [{'six, ' * 200}]}}\n" + "- *a\n" * 200
LONG = f"dependencies:\n- &a {'x' * 4000}\n" + "- *a\n" * 300
LOCK = f"a: &a {{manager: pip, {'k: v, ' * 200}}}\npackage:\n- manager: pip\n" + "- *a\n" * 200


@pytest.mark.parametrize("text", [SQUARE, LONG, LOCK, "dependencies: &a [*a]"], ids=len)
def test_aliases_have_a_stated_limit(text):
    with pytest.raises(InputError, match="aliases repeat more than the limit of 10,000 values"):
        parse_install_step(text, "environment.yml", "linux-64")


def test_a_few_aliases_are_followed():
    step = parse_install_step("x: &a [six, tqdm]\ndependencies:\n- pip: *a\n", "e.yml", "linux-64")
    assert [each.requirement.name for each in step.manifest.requirements] == ["six", "tqdm"]


def test_condas_configuration_has_the_same_limit(tmp_path, monkeypatch):
    (tmp_path / "condarc").write_text(SQUARE)
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    with pytest.raises(InputError, match="aliases"):
        load_conda_config()
