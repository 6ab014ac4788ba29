"""What the items file of a bundle said, apart from the changes that training applied over it."""

from .items import NO_ATTRIBUTE, Opener, Origin, read_catalogue


class ItemsFile:
    def __init__(self, open_file: Opener) -> None:
        """`open_file` opens a file of the item side by its name."""
        catalogue = read_catalogue(open_file)
        self._positions = {item: position for position, item in enumerate(catalogue["ids"])}
        self._titles, self._listing = catalogue["titles"], catalogue["listing"]
        self._attributes = catalogue["attributes"] | self._listing.attributes
        self.columns = frozenset(self._listing.columns)
        self.is_recorded = self._listing.origins is not None
        """Version 0.1.0 did not record the file, so the rest is inferred from its catalogue."""

    def lists(self, item: str) -> bool:
        if not self.is_recorded:
            return self.title(item) is not None
        position = self._positions.get(item)
        return position is not None and self._listing.origin(position) == Origin.FILE

    def title(self, item: str) -> str | None:
        at = self._positions.get(item)
        return None if at is None else self._listing.titles.get(at, self._titles[at])

    def description(self, item: str) -> str | None:
        """The digest of its description, in hexadecimal."""
        at, digests = self._positions.get(item), self._listing.descriptions
        return None if at is None or digests is None or not digests[at] else f"{digests[at]:016x}"

    def values(self, item: str, name: str) -> list[str]:
        at = self._positions.get(item)
        return [] if at is None else self._attributes.get(name, NO_ATTRIBUTE).values_of(at)
