"""The indexes and pages that a user's files name, and the order in which they are searched."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from gpuresolve.errors import InputError
from gpuresolve.finder.scope import SearchScope
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX, IndexConfig
from gpuresolve.inputs.variables import Variables
from gpuresolve.manifests.parsed import LocatedText, Manifest, ParsedRequirement
from gpuresolve.model.files import IndexLocation, LocationKind
from gpuresolve.model.issue import Code, Issue
from gpuresolve.redaction import strip_login


class Indexes:
    """`given` has the addresses from options, variables or `[tool.gpuresolve]`.

    The folders of PyTorch's index are left out: the plan chooses among those.
    """

    def __init__(self, manifest: Manifest, given: IndexConfig, variables: Variables) -> None:
        self.given = given
        self._manifest, self._variables = manifest, variables
        tiers: list[list[LocatedText | None]] = [
            [each for each in tier if not self._is_variant(each)] for tier in manifest.index_tiers
        ]
        ordered = [each for tier in tiers for each in tier]
        if any(manifest.index_tiers) and not any(tiers[:1]) and None not in ordered:
            tiers[0].append(None)  # PyTorch's index alone would lack most packages.
        self._tiers = [[each and self._place(each) for each in tier] for tier in tiers or [[None]]]
        self.main = self._choose_main()
        """The main index, unless it is pip's or the default."""
        places = [place for tier in self._tiers for place in tier if place]
        extras = [variables.index(each) for each in self._others(manifest.extra_index_urls)]
        extras += (place.url for place in places if place.kind is LocationKind.INDEX)
        self.extras = tuple(
            url for url in dict.fromkeys([*given.extra_indexes, *extras]) if url != self.main
        )
        pages = map(variables.page, self._others(manifest.find_links))
        self.pages = tuple(IndexLocation(LocationKind.PAGE, url) for url in pages)

    @property
    def addresses(self) -> IndexConfig:
        return self.given._replace(index=self.main, extra_indexes=self.extras)

    @property
    def is_unlike_pip(self) -> bool:
        """Whether the files rank or tie indexes, which pip would merge."""
        manifest = self._manifest
        tied = (*manifest.requirements, *manifest.overrides, *manifest.sources)
        indexes = (LocatedText(each.index_url, each.origin) for each in tied if each.index_url)
        return sum(map(bool, self._tiers)) > 1 or not all(map(self._is_variant, indexes))

    def variants(self) -> list[LocatedText]:
        """Return the folders of PyTorch's index that the files name."""
        manifest = self._manifest
        tied = (*manifest.requirements, *manifest.sources)
        named = [manifest.index_url, *manifest.extra_index_urls, *manifest.find_links]
        named += (each for tier in manifest.index_tiers for each in tier)
        named += (LocatedText(each.index_url, each.origin) for each in tied if each.index_url)
        return [each for each in dict.fromkeys(named) if each and self._is_variant(each)]

    def remarks(self) -> Iterator[Issue]:
        own, given = self._manifest.index_url, self.given.index
        if own and given and not self._is_variant(own) and not self._is_same(own, given):
            by = (
                "--index-url or GPURESOLVE_INDEX_URL" if self.given.inherit else "[tool.gpuresolve]"
            )
            yield Issue(Code.OTHER, f"{own.origin}: its index is not used: {by} replaces it")

    def tied(self, entries: Sequence[ParsedRequirement]) -> dict[str, IndexLocation]:
        """Return the places of those entries that have one of their own."""
        found: dict[str, IndexLocation] = {}
        for entry in entries:
            name, url = canonicalize_name(entry.requirement.name), entry.requirement.url
            index = LocatedText(entry.index_url, entry.origin) if entry.index_url else None
            if url:
                place = IndexLocation(
                    LocationKind.URL, self._variables.url(LocatedText(url, entry.origin))
                )
            elif index and not self._is_variant(index):
                place = self._place(index)
            else:
                continue
            if found.setdefault(name, place) != place:
                raise entry.origin.make_error(f"{name} has another address on an earlier line")
        return found

    def build_search_scope(
        self, main_url: str, further: Sequence[str], entries: Sequence[ParsedRequirement]
    ) -> SearchScope:
        """Return where to search, once pip's configuration has filled in the indexes."""
        main = IndexLocation(LocationKind.MAIN_INDEX, main_url)
        ordered = [place for tier in self._tiers for place in tier]
        # Extra indexes that no tier lists are merged with the main one, as in pip.
        with_main = [
            main,
            *(p for url in further if (p := IndexLocation(LocationKind.INDEX, url)) not in ordered),
        ]
        tiers: dict[IndexLocation, int] = {}
        for number, tier in enumerate(self._tiers):
            # Several files may each end with the main index, and then the last mention counts.
            is_last = not any(None in later for later in self._tiers[number + 1 :])
            for place in tier:
                members = [place] if place else with_main * is_last
                for each in members:
                    tiers.setdefault(main if each.url == main_url else each, number)
        indexes = [] if self._manifest.has_option("--no-index") else list(tiers)
        tied = {**dict.fromkeys(self._tied_to_main(entries), main), **self.tied(entries)}
        searched = tuple(dict.fromkeys([*indexes, *self.pages]))
        return SearchScope(main, searched, tied, tiers, bool(self._manifest.first_index))

    def _choose_main(self) -> str | None:
        """Where the files do without the main index, their first one takes its place."""
        manifest = self._manifest
        ordered = [place for tier in self._tiers for place in tier]
        if None not in ordered and not self._tied_to_main(manifest.sources):
            for tier in self._tiers:
                if first := next(
                    (each for each in tier if each and each.kind is LocationKind.INDEX), None
                ):
                    tier.append(None)
                    return first.url
        own = (self._variables.index(each) for each in self._others([manifest.index_url]))
        return self.given.index or next(own, None)

    def _tied_to_main(self, entries: Sequence[ParsedRequirement]) -> list[str]:
        plain = (e for e in self._manifest.sources if not (e.index_url or e.requirement.url))
        return [canonicalize_name(each.requirement.name) for each in plain if each in entries]

    def _place(self, setting: LocatedText) -> IndexLocation:
        if setting.value in self._manifest.flat_indexes:
            return IndexLocation(LocationKind.PAGE, self._variables.page(setting))
        return IndexLocation(LocationKind.INDEX, self._variables.index(setting))

    def _others(self, settings: Sequence[LocatedText | None]) -> list[LocatedText]:
        return [each for each in settings if each and not self._is_variant(each)]

    def _is_variant(self, setting: LocatedText | None) -> bool:
        return setting is not None and is_variant_index(setting.value, self.given)

    def _is_same(self, setting: LocatedText, url: str) -> bool:
        try:
            return strip_login(self._variables.index(setting)) == strip_login(url)
        except InputError:
            return False


def is_variant_index(url: str, addresses: IndexConfig) -> bool:
    roots = (DEFAULT_VARIANT_INDEX, addresses.variant_index)
    return any(f"{url}/".startswith(f"{root}/") for root in roots)
