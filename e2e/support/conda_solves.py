"""Dry runs of conda files, on a conda-forge that may be a partial mirror."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from e2e.support.environments import from_conda_file
from gpuresolve.catalog.images import get_debian_image


class Solved(NamedTuple):
    linked: dict
    """The record of each package, by name. Empty if there is no solution."""
    problem: str = ""

    @property
    def absent(self):
        """What the channels lack, if that is why there is no solution.

        A floor of three numbers is the release that a package was built with, so it did exist.
        """
        missing = re.findall(r"─ (.*?)(?: \*)?(?:, which)? does not exist", self.problem)
        floors = re.findall(r"─ (\S+) >=(\d+\.\d+\.\d+),.* no viable options", self.problem)
        gaps = [f"{name} {floor}" for name, floor in floors if self.problem.count(floor) == 1]
        return {*missing, *gaps}


def dry_run(path):
    words = ["--dry-run", "--json", "--platform", "linux-64"]
    settings = {
        "CONDA_OVERRIDE_GLIBC": get_debian_image().glibc,
        # A cache of their own, since a real install holds the shared one's lock for minutes.
        "CONDA_PKGS_DIRS": Path(os.environ["MAMBA_ROOT_PREFIX"], "dry-runs"),
        "CONDA_LOCAL_REPODATA_TTL": 3600,
    }
    done = from_conda_file(path.with_suffix(""), path, *words, env=settings, check=False)
    answer = json.loads(done.stdout or "{}")
    if done.returncode:
        messages = [entry["message"] for entry in answer.get("log_history", ())]
        return Solved({}, "\n".join([*messages, done.stderr]))
    return Solved({record["name"]: record for record in answer["actions"]["LINK"]})


def dry_runs(paths):
    """The first fills the cache of repodata, which the others then share."""
    with ThreadPoolExecutor(2) as pool:
        return [dry_run(paths[0]), *pool.map(dry_run, paths[1:])]
