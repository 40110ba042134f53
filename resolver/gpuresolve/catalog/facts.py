"""Moving graded facts between builds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpuresolve.model.candidate import Candidate, Evidence, Grade

FIELDS: Mapping[str, Mapping[str, Any]] = {
    "listing": {},
    "requires": {"requires": (), "conda_depends": ()},
    "glibc": {"glibc": None},
    "cuda": {"cuda": None, "cuda_range": None},
    "cudnn": {"cudnn": None, "cudnn_range": None},
    "archs": {"sass": None, "ptx": ()},
}
"""The fields of a build that each fact covers, with their values while it is unknown."""


def grade_of(build: Candidate, fact: str) -> Grade | None:
    evidence = build.evidence.get(fact)
    return evidence.grade if evidence else None


def rank_of(build: Candidate, fact: str) -> int:
    """Lower is better, and unknown is worst."""
    grade = grade_of(build, fact)
    return grade.rank if grade else len(Grade)


def values_of(build: Candidate, fact: str) -> dict[str, Any]:
    return {name: getattr(build, name) for name in FIELDS[fact]}


def with_fact(build: Candidate, fact: str, evidence: Evidence, **values: Any) -> Candidate:
    return replace(build, evidence={**build.evidence, fact: evidence}, **values)


def without_fact(build: Candidate, fact: str) -> Candidate:
    evidence = {name: known for name, known in build.evidence.items() if name != fact}
    return replace(build, evidence=evidence, **FIELDS[fact])


def best_of(newer: Candidate, older: Candidate) -> Candidate:
    """One build from two accounts of it: each fact by its better grade, else the newer one."""
    build = newer
    for fact, evidence in older.evidence.items():
        if rank_of(older, fact) < rank_of(newer, fact):
            build = with_fact(build, fact, evidence, **values_of(older, fact))
    return build
