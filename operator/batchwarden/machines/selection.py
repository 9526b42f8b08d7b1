"""From a job's `machines` to the ordered list of things to ask Batch for."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from batchwarden.api.candidate import Candidate
from batchwarden.api.machine_choice import MachineChoice, regions_wanted
from batchwarden.api.units import format_memory
from batchwarden.api.vocabulary import Provisioning
from batchwarden.machines import series
from batchwarden.machines.catalogue import Catalogue, Machine, bundled_catalogue, find_machine
from batchwarden.machines.constraints import Constraint, Needs, candidate_for, constraints, describes

# Each may cost a failover, and each is dearer than the one before.
_FITS_PER_GLOB = 3
_STAND_IN_BULK = 2
_ENTRIES_EXPLAINED = 3


@dataclass(frozen=True)
class Selector:
    machines: Sequence[MachineChoice]
    class_regions: Sequence[str]
    catalogue: Callable[[str], Catalogue]
    allowed: Sequence[str] | None = None
    """Names and globs. None for any."""
    must_name_type: bool = False
    """Batch doesn't say beforehand what it would pick, so a VM can be counted only if its type is named."""

    def candidates(self, needs: Needs) -> list[Candidate]:
        """Entries, then regions, then types; each candidate once, where it first appears."""
        catalogues = tuple(map(self.catalogue, regions_wanted(self.machines, self.class_regions)))
        terms = tuple(self.class_regions), None if self.allowed is None else tuple(self.allowed), self.must_name_type
        question = tuple(choice.model_dump_json() for choice in self.machines), terms, catalogues, needs
        return list(_candidates(_Asked(question, self, needs)))

    def _work_out_candidates(self, needs: Needs) -> tuple[Candidate, ...]:
        found = (
            candidate_for(choice, needs, region, machine)
            for choice, region in self._places()
            for machine in self._picks(choice, needs, region)
        )
        return tuple(dict.fromkeys(found))

    def stand_ins(self, needs: Needs, is_usable: Callable[[Candidate], bool]) -> list[Candidate]:
        """For when no candidate has quota: other matches of the globs, if they are not much dearer."""
        found = []
        for choice, region in self._places():
            if self._leaves_it_to_batch(choice, needs):
                continue
            for pattern in filter(is_glob, choice.types or ["*"]):
                fits = list(self._fits(pattern, choice, needs, region))
                near = (m for m in fits if m.gpus == fits[0].gpus and m.bulk <= _STAND_IN_BULK * fits[0].bulk)
                usable = (m for m in near if is_usable(candidate_for(choice, needs, region, m)))
                found += [candidate_for(choice, needs, region, m) for m in _a_few(usable, one_series=False)]
        return list(dict.fromkeys(found))

    def declares(self, candidate: Candidate, needs: Needs) -> bool:
        """Whether some entry still describes a candidate that was chosen earlier, whatever the catalogue now says."""
        places = self._places() if self._allows(candidate.machine_type) else ()
        return any(region == candidate.region and describes(choice, needs, candidate) for choice, region in places)

    def entry_of(self, candidate: Candidate, needs: Needs) -> int | None:
        """The index of the first entry that describes a candidate."""
        for index, choice in enumerate(self.machines):
            if candidate.region in choice.regions_in(self.class_regions) and describes(choice, needs, candidate):
                return index
        return None

    def most_memory(self, needs: Needs, is_usable: Callable[[Candidate], bool]) -> int | None:
        """The largest task that the declared types allow; None if a type of unknown size might allow any."""
        needs, most = replace(needs, memory_mib=0), 0
        for choice, region in self._places():
            for pattern in choice.types or ["*"]:
                if self._is_unknown(pattern) and not _must_be_checked(choice):
                    return None
                for machine in reversed(list(self._fits(pattern, choice, needs, region))):
                    if machine.memory_mib > most and is_usable(candidate_for(choice, needs, region, machine)):
                        most = machine.memory_mib
        return most

    def unverifiable(self) -> list[str]:
        """Types that no catalogue knows, in entries that promise a GPU or an architecture."""
        named = ((choice, name) for choice in self.machines for name in choice.types or ())
        return list(dict.fromkeys(n for choice, n in named if self._is_unknown(n) and _must_be_checked(choice)))

    def explain_no_match(self, needs: Needs) -> str:
        explained = self.machines[:_ENTRIES_EXPLAINED]
        return " ".join(f"machines[{i}]: {self._explain(choice, needs)}" for i, choice in enumerate(explained))

    def remedies(self, needs: Needs) -> Iterator[tuple[int, str]]:
        """The entries that ask only for what Google doesn't sell, each with what to write instead."""
        for index, choice in enumerate(self.machines):
            for region in choice.regions_in(self.class_regions)[:1]:
                _, last, constraint = self._narrow(choice.types or ["*"], choice, needs, region)
                if constraint and constraint.remedy and (remedy := constraint.remedy(last[0])):
                    yield index, remedy

    def _allows(self, name: str | None) -> bool:
        return self.allowed is None or (name is not None and any(fnmatchcase(name, p) for p in self.allowed))

    def _leaves_it_to_batch(self, choice: MachineChoice, needs: Needs) -> bool:
        return self.allowed is None and not self.must_name_type and _batch_may_pick(choice, needs)

    def _places(self) -> Iterator[tuple[MachineChoice, str]]:
        return ((choice, region) for choice in self.machines for region in choice.regions_in(self.class_regions))

    def _picks(self, choice: MachineChoice, needs: Needs, region: str) -> Iterator[Machine | str | None]:
        if self._leaves_it_to_batch(choice, needs):
            if any(self._fits("*", choice, needs, region)):
                yield None
            return
        for pattern in choice.types or ["*"]:
            if not self._is_unknown(pattern):
                yield from _a_few(self._fits(pattern, choice, needs, region), one_series=_names_a_series(pattern))
            elif not _must_be_checked(choice):
                yield pattern

    def _fits(self, pattern: str, choice: MachineChoice, needs: Needs, region: str) -> Iterator[Machine]:
        tests = [constraint.holds for constraint in constraints(choice, needs, region, self.catalogue(region))]
        machines = self._matches(pattern, choice, needs, region)
        # GPUs and size rule out most, and are by far the cheapest to check.
        if choice.gpu:
            machines = [m for m in machines if m.gpus or m.series == "n1"]
        for machine in machines:
            if needs.fit_on(machine) and self._allows(machine.name) and all(test(machine) for test in tests):
                yield machine

    def _matches(self, pattern: str, choice: MachineChoice, needs: Needs, region: str) -> Sequence[Machine]:
        catalogue = self.catalogue(region)
        if is_glob(pattern):
            wants_gpus = choice.gpu is not None or choice.provisioning is Provisioning.FLEX_START
            matches = partial(_glob, catalogue, pattern, bool(needs.local_ssd_gib))
            # A glob such as `a2*` matches nothing but GPU machines, and so asks for them.
            return _without_leap_to_8_gpus(matches(wants_gpus) or matches(True), choice, needs)
        machine = catalogue.machines.get(pattern) or self._look_anywhere(pattern)
        return [machine] if machine else []

    def _look_anywhere(self, name: str) -> Machine | None:
        catalogues = map(self.catalogue, regions_wanted(self.machines, self.class_regions))
        return find_machine(name, bundled_catalogue(), *catalogues)

    def _is_unknown(self, pattern: str) -> bool:
        return not (is_glob(pattern) or pattern in bundled_catalogue().machines or self._look_anywhere(pattern))

    def _explain(self, choice: MachineChoice, needs: Needs) -> str:
        patterns, regions = choice.types or ["*"], choice.regions_in(self.class_regions)
        which = f"of {', '.join(patterns)}" if choice.types else "in the catalogue"
        where = f" in any of {', '.join(regions[:5])}" if len(regions) > 1 else ""
        # The region that gets furthest through the constraints has the most to tell.
        _, last, constraint = max((self._narrow(patterns, choice, needs, r) for r in regions), key=lambda end: end[0])
        if constraint is None:
            story = f"no machine type{where or f' in {regions[0]}'} matches {', '.join(patterns)}."
        else:
            excluded = f"the last {len(last)} types {which}" if len(last) > 1 else last[0].name
            story = f"{constraint.name} excludes {excluded}{where}"
            story += f"; the largest is {_describe(max(last, key=constraint.size))}." if constraint.size else "."
            if remedy := constraint.remedy and constraint.remedy(last[0]):
                return f"{story} {remedy}"

        for region in regions:
            if nearest := next(self._fits("*", choice, needs, region), None):
                return f"{story} The nearest fit is {_describe(nearest)} in {region}, which types leaves out."
        if last and constraint and not constraint.size:
            big_enough = filter(needs.fit_on, last)
            return f"{story} The nearest fit, but for that, is {_describe(next(big_enough, last[-1]))}."
        return story

    def _narrow(
        self, patterns: Sequence[str], choice: MachineChoice, needs: Needs, region: str
    ) -> tuple[int, list[Machine], Constraint | None]:
        """How many constraints some machine passes, those machines, and the constraint that ends them."""
        left = list(dict.fromkeys(m for pattern in patterns for m in self._matches(pattern, choice, needs, region)))
        for passed, constraint in enumerate(constraints(choice, needs, region, self.catalogue(region))):
            survivors = [machine for machine in left if constraint.holds(machine)]
            if left and not survivors:
                return passed, left, constraint
            left = survivors
        return -1, [], None


@dataclass(frozen=True)
class _Asked:
    """The key of the cache below. A `Selector` can't be hashed, so it is carried along and not compared."""

    question: Hashable
    """All that the answer depends on."""
    selector: Selector = field(compare=False)
    needs: Needs = field(compare=False)


# Each job asks several times, and the jobs of a team mostly ask the same.
@lru_cache(maxsize=256)
def _candidates(asked: _Asked) -> tuple[Candidate, ...]:
    return asked.selector._work_out_candidates(asked.needs)


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _names_a_series(pattern: str) -> bool:
    return not is_glob(pattern.partition("-")[0])


def _must_be_checked(choice: MachineChoice) -> bool:
    return choice.gpu is not None or choice.architecture is not None


def _batch_may_pick(choice: MachineChoice, needs: Needs) -> bool:
    """Batch's own rule is unpublished, so it gets to pick only where nothing but size matters."""
    particular = choice.types or choice.gpu or choice.architecture or choice.min_cpu_platform or choice.boot_disk.type
    return not (
        particular
        or needs.local_ssd_gib
        or needs.scratch_gib
        or needs.is_gang
        or needs.grows_memory  # each try must be known to get more than the last
        or choice.provisioning is Provisioning.FLEX_START
    )


@lru_cache(maxsize=4096)
def _glob(catalogue: Catalogue, pattern: str, wants_local_ssd: bool, wants_gpus: bool) -> tuple[Machine, ...]:
    """A glob never lands on something that costs extra, or is odd, unless it or the job asks for that."""
    named = _names_a_series(pattern)
    return tuple(
        machine
        for machine in catalogue.machines.values()
        if fnmatchcase(machine.name, pattern)
        and not (machine.is_shared_core or machine.is_deprecated)
        and (named or machine.series in series.SUPPORTED)
        and (named or wants_gpus or not machine.gpus)
        and ("edge" in pattern or "edgegpu" not in machine.name)
        and ("metal" in pattern or "metal" not in machine.name)
        and ("lssd" in pattern or wants_local_ssd or "lssd" not in machine.name)
    )


def _without_leap_to_8_gpus(matches: Sequence[Machine], choice: MachineChoice, needs: Needs) -> Sequence[Machine]:
    """On demand, the smallest A3 has 8 GPUs. A task that fits the one with 1 gets them only by asking."""
    if choice.gpu or not choice.is_on_demand:
        return matches
    one_would_do = any(m.gpus == 1 and m.name in series.SMALL_A3 and needs.fit_on(m) for m in matches)
    return [m for m in matches if m.series != "a3" or m.name in series.SMALL_A3] if one_would_do else matches


def _a_few(fits: Iterable[Machine], *, one_series: bool) -> list[Machine]:
    """The smallest few; and where the glob spans series, one of each first, as they run short separately."""
    leaders: dict[str, Machine] = {}
    smallest: list[Machine] = []
    for machine in fits:
        leaders.setdefault(machine.series, machine)
        if len(smallest) < _FITS_PER_GLOB:
            smallest.append(machine)
        if len(smallest if one_series else leaders) == _FITS_PER_GLOB:
            break
    chosen = list(dict.fromkeys([*leaders.values(), *smallest]))[:_FITS_PER_GLOB]
    return sorted(chosen, key=lambda machine: machine.size)


def _describe(machine: Machine) -> str:
    gpus = f", {machine.gpus} x {machine.gpu_type}" if machine.gpus else ""
    cpus = f"{machine.cpus} vCPUs" if machine.cpus > 1 else f"{machine.cpus} vCPU"
    return f"{machine.name} ({cpus}, {format_memory(machine.memory_mib)}{gpus})"
