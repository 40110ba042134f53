"""Write indexes/debian.toml: which of system.toml's providers each common Debian package brings.

Run it on Debian after `apt-get update`: python -m tools.measure_debian
"""

import re
import subprocess
from pathlib import Path

import tomlkit

from gpuresolve.catalog.data import find_bundled_folder, load_table

_HEAD = """\
# The providers of system.toml that installing each Debian package brings: `always`, and unless
# --no-install-recommends is given. tools/measure_debian.py writes this, for the names that it has.

"""


def list_installed(package: str, *, with_recommends: bool) -> set[str]:
    """Return what apt would install for it on a system with no packages."""
    recommends = f"APT::Install-Recommends={str(with_recommends).lower()}"
    command = ["apt-get", "install", "-s", "-o", "Dir::State::status=/dev/null", "-o", recommends]
    done = subprocess.run([*command, package], capture_output=True, text=True, check=True)
    return set(re.findall(r"(?m)^Inst (\S+)", done.stdout))


def main() -> None:
    providers = load_table("system")["providers"]["by_name"].values()
    wanted = {package for provider in providers for package in provider["debian"]}
    packages = tomlkit.table()
    for name in sorted({*wanted, *load_table("debian")["packages"]}):
        always = list_installed(name, with_recommends=False) & wanted
        recommended = list_installed(name, with_recommends=True) & wanted - always
        packages[name] = row = tomlkit.inline_table()
        brought = {"always": sorted(always), "recommended": sorted(recommended)}
        row.update({key: names for key, names in brought.items() if names})
    source = f"apt-get -s on Debian {Path('/etc/debian_version').read_text().strip()}"
    text = tomlkit.dumps({"grade": "measured", "source": source, "packages": packages})
    (find_bundled_folder() / "debian.toml").write_text(_HEAD + text)


if __name__ == "__main__":
    main()
