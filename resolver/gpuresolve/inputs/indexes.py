"""Work out which indexes and pages a user's files name, and the order in which to search them."""

from collections.abc import Iterator, Sequence
from itertools import chain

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
    """The indexes of a user's files, and those `given` by options or `[tool.gpuresolve]`.

    The folders of PyTorch's index are left out: the plan chooses among those.
    """

    def __init__(self, manifest: Manifest, given: IndexConfig, variables: Variables) -> None:
        self.given = given
        self._manifest, self._variables = manifest, variables
        tiers: list[list[LocatedText | None]] = [
            [index for index in tier if not self._is_variant(index)]
            for tier in manifest.index_tiers
        ]
        ordered = list(chain(*tiers))
        if any(manifest.index_tiers) and not any(tiers[:1]) and None not in ordered:
            tiers[0].append(None)  # PyTorch's index alone would lack most packages.
        self._tiers = [[i and self._locate(i) for i in tier] for tier in tiers or [[None]]]
        self.main = self._choose_main()
        """The main index, unless it is pip's or the default."""
        locations = [location for tier in self._tiers for location in tier if location]
        extras = [*map(variables.expand_index, self._drop_variants(manifest.extra_index_urls))]
        extras += (location.url for location in locations if location.kind is LocationKind.INDEX)
        extras = [*given.extra_indexes, *extras]
        self.extras = tuple(url for url in dict.fromkeys(extras) if url != self.main)
        pages = map(variables.expand_page, self._drop_variants(manifest.find_links))
        self.pages = tuple(IndexLocation(LocationKind.PAGE, url) for url in pages)

    @property
    def config(self) -> IndexConfig:
        return self.given._replace(index=self.main, extra_indexes=self.extras)

    @property
    def is_unlike_pip(self) -> bool:
        """Whether the files rank indexes or assign packages to them, where pip merges them."""
        files = self._manifest
        assigned = _list_assigned([*files.requirements, *files.overrides, *files.sources])
        return sum(map(bool, self._tiers)) > 1 or bool(self._drop_variants(assigned))

    def list_variant_indexes(self) -> list[LocatedText]:
        """Return the folders of PyTorch's index that the files name."""
        files = self._manifest
        named = [files.index_url, *files.extra_index_urls, *files.find_links]
        named += chain(*files.index_tiers, _list_assigned([*files.requirements, *files.sources]))
        return [index for index in dict.fromkeys(named) if index and self._is_variant(index)]

    def list_warnings(self) -> Iterator[Issue]:
        own, given = self._manifest.index_url, self.given.index
        if own and given and not self._is_variant(own) and not self._is_same(own, given):
            options = "--index-url or GPURESOLVE_INDEX_URL"
            by = options if self.given.inherit else "[tool.gpuresolve]"
            yield Issue(Code.OTHER, f"{own.origin}: its index is not used: {by} replaces it")

    def find_explicit_sources(
        self, entries: Sequence[ParsedRequirement]
    ) -> dict[str, IndexLocation]:
        """Return the location of each entry that has its own URL or index."""
        found: dict[str, IndexLocation] = {}
        for entry in entries:
            name, url = canonicalize_name(entry.requirement.name), entry.requirement.url
            index = LocatedText(entry.index_url, entry.origin) if entry.index_url else None
            if url:
                url = self._variables.expand_url(LocatedText(url, entry.origin))
                location = IndexLocation(LocationKind.URL, url)
            elif index and not self._is_variant(index):
                location = self._locate(index)
            else:
                continue
            if found.setdefault(name, location) != location:
                raise entry.origin.make_error(f"{name} has another address on an earlier line")
        return found

    def build_search_scope(
        self, main_url: str, further: Sequence[str], entries: Sequence[ParsedRequirement]
    ) -> SearchScope:
        """Return where to search, once pip's configuration has filled in the indexes."""
        main = IndexLocation(LocationKind.MAIN_INDEX, main_url)
        ordered = list(chain(*self._tiers))
        # Extra indexes that no tier lists are merged with the main one, as in pip.
        extras = (IndexLocation(LocationKind.INDEX, url) for url in further)
        with_main = [main, *(extra for extra in extras if extra not in ordered)]
        tiers: dict[IndexLocation, int] = {}
        for number, tier in enumerate(self._tiers):
            # Several files may each end with the main index, and then the last mention counts.
            is_last = not any(None in later for later in self._tiers[number + 1 :])
            for location in tier:
                members = [location] if location else with_main * is_last
                for member in members:
                    tiers.setdefault(main if member.url == main_url else member, number)
        indexes = [] if self._manifest.has_option("--no-index") else list(tiers)
        on_main = dict.fromkeys(self._list_assigned_to_main(entries), main)
        explicit = on_main | self.find_explicit_sources(entries)
        searched = tuple(dict.fromkeys([*indexes, *self.pages]))
        return SearchScope(main, searched, explicit, tiers, bool(self._manifest.first_index))

    def _choose_main(self) -> str | None:
        """Return the main index. Where the files do without it, their first index is used."""
        manifest = self._manifest
        ordered = list(chain(*self._tiers))
        if None not in ordered and not self._list_assigned_to_main(manifest.sources):
            for tier in self._tiers:
                if first := next((i for i in tier if i and i.kind is LocationKind.INDEX), None):
                    tier.append(None)
                    return first.url
        own = map(self._variables.expand_index, self._drop_variants([manifest.index_url]))
        return self.given.index or next(own, None)

    def _list_assigned_to_main(self, entries: Sequence[ParsedRequirement]) -> list[str]:
        plain = (e for e in self._manifest.sources if not (e.index_url or e.requirement.url))
        return [canonicalize_name(entry.requirement.name) for entry in plain if entry in entries]

    def _locate(self, setting: LocatedText) -> IndexLocation:
        if setting.value in self._manifest.flat_indexes:
            return IndexLocation(LocationKind.PAGE, self._variables.expand_page(setting))
        return IndexLocation(LocationKind.INDEX, self._variables.expand_index(setting))

    def _drop_variants(self, indexes: Sequence[LocatedText | None]) -> list[LocatedText]:
        return [index for index in indexes if index and not self._is_variant(index)]

    def _is_variant(self, setting: LocatedText | None) -> bool:
        return setting is not None and is_variant_index(setting.value, self.given)

    def _is_same(self, setting: LocatedText, url: str) -> bool:
        try:
            return strip_login(self._variables.expand_index(setting)) == strip_login(url)
        except InputError:
            return False


def is_variant_index(url: str, config: IndexConfig) -> bool:
    roots = (DEFAULT_VARIANT_INDEX, config.variant_index)
    return any(f"{url}/".startswith(f"{root}/") for root in roots)


def _list_assigned(entries: Sequence[ParsedRequirement]) -> list[LocatedText]:
    return [LocatedText(entry.index_url, entry.origin) for entry in entries if entry.index_url]
