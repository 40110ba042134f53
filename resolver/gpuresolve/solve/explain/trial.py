"""A request and a target with some changes made, to see whether there is a plan then."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.specs import replace_specifier
from gpuresolve.compat.targets import normalize_target
from gpuresolve.model.issue import Remedy
from gpuresolve.model.request import Request
from gpuresolve.model.target import Host, Target
from gpuresolve.solve.command import format_arguments
from gpuresolve.solve.search import Search, Solver


class Relaxation(NamedTuple):
    solver: Solver
    request: Request
    target: Target
    changes: tuple[str, ...] = ()
    """What was changed, as advice."""
    expressible: bool = True
    """Whether options can say it all."""

    def search(self, oldest_first: str | None = None) -> Search:
        return self.solver.search(self.request, normalize_target(self.target), oldest_first)

    def works(self) -> bool:
        return self.search().values is not None

    def after(self, change: str, *, expressible: bool = True) -> "Relaxation":
        return self._replace(
            changes=(*self.changes, change), expressible=self.expressible and expressible
        )

    def asking(self, **fields: Any) -> "Relaxation":
        return self._replace(request=self.request._replace(**fields))

    def running(self, **fields: Any) -> "Relaxation":
        runtime = self.target.runtime._replace(**fields)
        return self._replace(target=self.target._replace(runtime=runtime))

    def on(self, hosts: Iterable[Host]) -> "Relaxation":
        return self._replace(target=self.target._replace(hosts=tuple(hosts)))

    def on_part(self, hosts: Sequence[Host]) -> "Relaxation":
        """Return it for some of its machines, in terms that options can express if there are any.

        A file names all its machines, so some of them become one with the oldest driver.
        """
        rest = {host.options for host in self.target.hosts if host not in hosts}
        if len(hosts) == 1 or rest.isdisjoint(host.options for host in hosts if host.options):
            return self.on(hosts)
        weakest = min(hosts, key=lambda host: host.driver.parts if host.driver else ())
        gpus = tuple(dict.fromkeys(gpu for host in hosts for gpu in host.supported_gpus))
        as_one = self.on([weakest._replace(gpus=gpus, options=(), driver_seen=False)])
        return as_one if as_one.works() else self.on(hosts)._replace(expressible=False)

    def on_any_driver(self) -> "Relaxation":
        return self.on(host._replace(driver=None, l4t=None) for host in self.target.hosts)

    def respecified(self, specifiers: Mapping[Requirement, str]) -> "Relaxation":
        changed = {each: replace_specifier(each, new) for each, new in specifiers.items()}
        requirements = (changed.get(each, each) for each in self.request.requirements)
        return self.asking(
            requirements=tuple(dict.fromkeys(requirements)),
            # A change must be spelt out, even where another line of the file says the same.
            from_files=self.request.from_files.difference(changed.values()),
        )

    def remedy(self) -> Remedy:
        args = format_arguments(self.request, self.target) if self.expressible else None
        return Remedy(", and ".join(self.changes), args)
