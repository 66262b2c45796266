"""The report of what became of each setting of a file. A setting that no importer reads is listed as dropped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ...module_utils._core import values
from ...module_utils._core.values import InputError

T = TypeVar("T")
Place = tuple["str | int", ...]
OUTCOMES = KEPT, CHANGED, INHERITED, DROPPED = ("kept", "changed", "inherited", "dropped")
EMPTY = "It is empty"
A_DEFAULT = "(a default) "


class Entry(NamedTuple):
    outcome: str
    setting: str
    reason: str


def _path_of(place: Place) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")
    return "".join(letter if letter.isprintable() else "?" for letter in path) or "The file"


class Report:
    def __init__(self) -> None:
        # Maps serve as ordered sets: a node type that is both the head and a pool is read twice.
        self._entries: dict[Entry, None] = {}
        self._warnings: dict[str, None] = {}
        self._settled: set[Place] = set()
        self._opened: set[Place] = set()
        self._asked: dict[Place, set[str]] = {}

    @property
    def entries(self) -> list[Entry]:
        return sorted(self._entries, key=lambda entry: OUTCOMES.index(entry.outcome))

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def ask(self, place: Place, key: str) -> None:
        self._asked.setdefault(place, set()).add(key)

    def add(self, outcome: str, place: Place, reason: str, settles: bool = True) -> None:
        self._entries[Entry(outcome, _path_of(place), reason)] = None
        (self._settled if settles else self._opened).add(place)
        self._opened.update(place[:length] for length in range(len(place)))

    def drop_unread(self, value: Any, place: Place = ()) -> None:
        """List every setting that has no entry yet as dropped."""
        if place in self._settled:
            return
        if not value:
            self.add(DROPPED, place, EMPTY)
        elif isinstance(value, (dict, list)) and (place in self._opened or place in self._asked):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.drop_unread(item, (*place, key))
        else:
            near = values.nearest(str(place[-1])[:60], self._asked.get(place[:-1], set()) - {place[-1]})
            reason = "rayfleet has no such setting" + (f". Did you mean {near}?" if near else "")
            self.add(DROPPED, place, reason)
            self.warn(f"{_path_of(place)} is dropped: {reason.removesuffix('?')}{'?' if near else '.'}")


@dataclass(frozen=True)
class Item:
    """A place in the file, which may hold nothing. It is true if it holds something."""

    report: Report
    value: Any
    place: Place = ()
    # The file leaves it out, and this is the other tool's default.
    inherited: bool = False

    @property
    def path(self) -> str:
        return _path_of(self.place)

    def __bool__(self) -> bool:
        return bool(self.value)

    def _require(self, kind: type) -> Any:
        names: dict[Any, str] = {dict: "a map", list: "a list", str: "one value"}
        if self.value and not isinstance(self.value, kind):
            raise InputError(f"{self.path} is {names[type(self.value)]}. Give {names[kind]}.")
        return self.value or kind()

    def _child(self, step: str | int, value: Any) -> Item:
        return Item(self.report, value, (*self.place, step), self.inherited)

    def __getitem__(self, key: str) -> Item:
        self.report.ask(self.place, key)
        return self._child(key, self._require(dict).get(key))

    def otherwise(self, default: Any) -> Item:
        return self if self else Item(self.report, default, self.place, inherited=True)

    def pairs(self) -> Iterator[tuple[str, Item]]:
        return ((key, self._child(key, value)) for key, value in self._require(dict).items())

    def each(self) -> list[Item]:
        """The entries of a list that are not empty. Anything else stands for a list of one."""
        if not isinstance(self.value, list):
            return [self] if self else []
        return [self._child(index, value) for index, value in enumerate(self.value) if value]

    def entries(self) -> list[Item]:
        """The entries of a list, including the empty ones."""
        return [self._child(index, value) for index, value in enumerate(self._require(list))]

    def text(self) -> str:
        text: str = self._require(str)
        if "\0" in text:
            raise InputError(f"{self.path} holds a NUL character. Remove it.")
        return text.strip()

    def parse(self, parser: Callable[[str, Any], T]) -> T:
        if not self.text():
            raise InputError(f"{self.path} is missing. Set it.")
        return parser(self.path, self.text())

    def take(self, parser: Callable[[str, Any], T], name: str) -> T:
        """Parse it, and list it as kept under our `name`."""
        value = self.parse(parser)
        self.kept(f"{name}: {str(value).lower() if isinstance(value, bool) else value}")
        return value

    def kept(self, how: str) -> None:
        self.report.add(INHERITED if self.inherited else KEPT, self.place, how)

    def changed(self, how: str, warn: bool = False) -> None:
        self.report.add(INHERITED if self.inherited else CHANGED, self.place, how)
        if warn:
            self.warn(how)

    def remark(self, how: str) -> None:
        """Report a change to a map or list as a whole. Its content still needs entries of its own."""
        self.report.add(CHANGED, self.place, how, settles=False)

    def dropped(self, why: str, warn: bool = False) -> None:
        if self:
            self.report.add(DROPPED, self.place, A_DEFAULT + why if self.inherited else why)
            if warn:
                self.report.warn(f"{self.path} is dropped: {why}.")

    def drop(self, keys: Iterable[str], why: str, warn: bool = False) -> None:
        for key in keys:
            self[key].dropped(why, warn)

    def warn(self, text: str) -> None:
        self.report.warn(f"{self.path}: {text}.")
