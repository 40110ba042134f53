"""Look-ups in the bundled catalog, for code that is not yet handed a Catalog."""

from collections.abc import Iterable

from packaging.requirements import Requirement

from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.projects import Project, Projects
from gpuresolve.catalog.store import Catalog
from gpuresolve.errors import InputError
from gpuresolve.text import join_words, suggest_close_matches

BUNDLED = Catalog(find_bundled_folder())
find_project = BUNDLED.projects.find
find_framework = BUNDLED.projects.find_framework
project_name = BUNDLED.projects.normalize
family_of = BUNDLED.projects.get_family
role_of = BUNDLED.projects.get_role
matches_build = BUNDLED.projects.matches
get_named_variants = BUNDLED.projects.get_named_variants
find_known_issues = BUNDLED.find_known_issues
load_known_issues = BUNDLED.list_known_issues
find_extension = BUNDLED.find_extension


def projects() -> Projects:
    return BUNDLED.projects


def known_names() -> list[str]:
    return list(BUNDLED.projects.by_any_name)


def require_project(requirement: Requirement) -> Project:
    """The catalog's project for a requirement that must name one."""
    project = find_project(requirement.name)
    if project is None:
        names = [name for name in known_names() if not name.startswith("nvidia-")]
        known = (
            suggest_close_matches(requirement.name.lower(), names)
            or f"it knows {join_words(names)}."
        )
        raise InputError(
            f"{requirement.name!r} is not a package that the catalog knows",
            hint=f"{known} Other packages go in a file for `-r`",
        )
    return project


def check_requirements(requirements: Iterable[Requirement]) -> None:
    for requirement in requirements:
        if requirement.url and find_project(requirement.name):
            raise InputError(
                f"{requirement.name} is given by URL, which leaves no build to choose",
                hint="name a version instead; `gpuresolve inspect URL` reads that file",
            )
