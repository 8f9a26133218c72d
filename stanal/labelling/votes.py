"""Who gave which label, and which one counts where they differ."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeAlias

from stanal.estimators.class_labels import class_counts

Label: TypeAlias = str | frozenset[str]  # a class, or a set of them
Ballots: TypeAlias = Mapping[str, Mapping[str, Label]]  # by a row's id, and then by coder


class Votes(NamedTuple):
    given: Ballots  # empty unless the coders are known
    reviewed: Ballots  # answers to a batch of rows to look at again; they outrank the others

    def followed_by(self, later: "Votes") -> "Votes":
        """A coder's later label replaces their own. A later review replaces the whole of one."""
        given = {name: {**self.given.get(name, {}), **own} for name, own in later.given.items()}
        return Votes({**self.given, **given}, {**self.reviewed, **later.reviewed})

    def respelled(self, spelling: Callable[[str], str]) -> "Votes":
        def ballots(some: Ballots) -> Ballots:
            return {
                name: {coder: respelled(label, spelling) for coder, label in own.items()}
                for name, own in some.items()
            }

        return Votes(*map(ballots, self))

    @property
    def current(self) -> Ballots:
        return {**self.given, **self.reviewed}

    def winners(self) -> dict[str, Label | None]:
        """None stands for a tie."""
        return {name: majority(own.values()) for name, own in self.current.items()}

    def conflicts(self) -> list[str]:
        """The ids on which coders differ, and which no review has settled."""
        return [name for name, own in self.current.items() if len(set(own.values())) > 1]

    def names(self) -> Counter[str]:
        """How often each class is written."""
        labels = (label for some in self for own in some.values() for label in own.values())
        return class_counts(labels)


def majority(labels: Collection[Label]) -> Label | None:
    """The commonest class; or of sets, the classes that most have. None if anything is tied."""
    counts = class_counts(labels)
    if any(isinstance(label, frozenset) for label in labels):
        tied = any(2 * count == len(labels) for count in counts.values())
        return None if tied else frozenset(n for n in counts if 2 * counts[n] > len(labels))
    (name, most), *others = counts.most_common(2)
    return None if others and others[0][1] == most else name


def respelled(label: Label, spelling: Callable[[str], str]) -> Label:
    return frozenset(map(spelling, label)) if isinstance(label, frozenset) else spelling(label)
