import pytest
from packaging.tags import parse_tag

from gpuresolve.catalog.tags import get_glibc_floor, get_platforms, get_pythons


@pytest.mark.parametrize(
    ("tag", "requires_python", "expected"),
    [
        ("cp37-cp37m-linux_x86_64", None, "3.7"),
        ("cp27-cp27mu-linux_x86_64", None, "2.7"),
        ("cp310-none-macosx_11_0_arm64", None, "3.10"),
        ("cp313-cp313t-win_amd64", None, "3.13t"),
        ("cp313-abi3-win_amd64", "<3.15", "3.13 3.14"),
        ("py3-none-any", ">=3.12.1,<3.14", "3.12 3.13 3.13t"),
        ("cp36-cp36m-win_amd64", ">=3.6.1", "3.6"),
        ("cp36-cp36m-win_amd64", ">=3.7", ""),
        ("cp36-cp36m-win_amd64", ">=three", "3.6"),
        ("pp39-pypy39_pp73-win_amd64", None, ""),
    ],
)
def test_pythons(tag, requires_python, expected):
    assert " ".join(get_pythons(parse_tag(tag), requires_python)) == expected


@pytest.mark.parametrize(
    ("platform", "platforms", "glibc"),
    [
        ("linux_x86_64", "linux-64", None),
        ("manylinux1_x86_64", "linux-64", "2.5"),
        ("manylinux_2_28_aarch64.manylinux2014_aarch64", "linux-aarch64", "2.17"),
        ("macosx_11_0_universal2", "osx-64 osx-arm64", None),
        ("musllinux_1_2_x86_64", "", None),
        ("win_arm64", "", None),
    ],
)
def test_platforms_and_glibc(platform, platforms, glibc):
    tags = parse_tag(f"py3-none-{platform}")
    assert " ".join(get_platforms(tags)) == platforms
    assert str(get_glibc_floor(tags)) == str(glibc)
