"""The check that a job never has two groups: each group must have come of the one before."""

import itertools


class Lineage:
    """A group maps its members, in the order of their ranks, to the times at which they entered."""

    def __init__(self, founders):
        self.founders = set(founders)
        self.groups = []

    def add(self, group):
        """Returns what is wrong, if anything. Groups may be reported in any order."""
        if group in self.groups:
            return None
        self.groups.append(group)
        self.groups.sort(key=lambda each: min(each.values()))
        former = set(self.founders)
        for older, newer in itertools.pairwise(self.groups):
            former |= older.keys()
            kept = [member for member in older if member in newer]
            newcomers = [member for member in newer if member not in former]
            if (
                not kept
                or len(kept) + len(newcomers) != len(newer)
                or any(newer[member] <= older[member] for member in kept)
            ):
                return f"two groups: {[*older]} and {[*newer]}"
            if [*newer] != kept + newcomers:
                return f"wrong order: {[*older]} has become {[*newer]}"
        first = [member for member in self.groups[0] if member in self.founders]
        return None if first == sorted(first) else f"wrong order: {first}"
