"""The front end's entry: one file to the programs that it can be compiled as."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set

from launchlint.ir import Build
from launchlint.languages.cxx.flags import Flags
from launchlint.languages.cxx.linking import Linked, Linker
from launchlint.languages.cxx.parsing.repair import Repairs
from launchlint.languages.cxx.text.debugging import RELEASE, waits_only_in_debug
from launchlint.languages.cxx.text.features import switches
from launchlint.languages.cxx.text.headers import Closure
from launchlint.languages.cxx.text.pruning import defines_code, pruned
from launchlint.languages.cxx.text.sites import Place, Sites

_MOST_CONFIGURATIONS = 4


def configurations(
    closure: Closure, flags: Flags, sites: Sites, is_modelled: Callable[[str], bool], linker: Linker
) -> Iterator[Linked]:
    """Yield the file as the flags compile it, then with the feature macros that reveal more of `sites`.

    A macro that the flags define or undefine is never guessed at.
    """
    source = closure.main
    hidden = sites.work
    if not hidden and not defines_code(closure):
        return
    repairs = Repairs(reached := pruned(closure), is_modelled, linker.memory)
    has_two_builds = RELEASE not in flags.macros and waits_only_in_debug(closure, reached)
    features: frozenset[str] | None = switches(closure)
    tried: set[frozenset[str]] = set()
    while features is not None and len(tried) < _MOST_CONFIGURATIONS:
        unit = Linked(closure, flags, features, repairs, linker=linker)
        # A build that compiles CUDA code takes the CUDA arm of the runtime's aliases.
        if arm := _most_wanted(unit, _hidden_aliases(unit, sites), flags, features, {features}):
            unit = Linked(closure, flags, features := arm, repairs, linker=linker)
        tried.add(features)
        build = Build.DEBUG if has_two_builds and RELEASE not in features else Build.ANY
        yield unit.built_as(build)
        if unit.lacks_a_body:
            repairs = Repairs(closure, is_modelled, linker.memory)
            yield (unit := Linked(closure, flags, features, repairs, linker=linker)).built_as(build)
        if build is Build.DEBUG:
            yield Linked(closure, flags, features | {RELEASE}, repairs, linker=linker).built_as(Build.RELEASE)
        if len(tried) == 1:  # A file that is mostly hidden may launch through wrappers alone.
            skipped = unit.parse.skipped.get(source.path, [])
            large = (span for span in skipped if 2 * (span.end - span.start) > len(source.code.strip()))
            hidden += [(source.path, span.end - 8) for span in large]
        hidden = [(path, offset) for path, offset in hidden if not unit.is_active(offset, path)]
        features = _most_wanted(unit, hidden, flags, features, tried)


def _hidden_aliases(unit: Linked, sites: Sites) -> list[Place]:
    used = {
        (call.name, call.targets): call
        for call in sites.calls
        if call.is_alias and unit.is_active(call.offset, call.path)
    }
    return [(it.path, it.offset) for call in used.values() for it in sites.hidden_definitions(call, unit.is_active)]


def _most_wanted(
    unit: Linked, hidden: Iterable[Place], flags: Flags, features: frozenset[str], tried: Set[frozenset[str]]
) -> frozenset[str] | None:
    """The untried macros that reveal most of these places."""
    wanted = (unit.macros_that_reveal(*place) for place in hidden)
    options = [features | macros for macros in wanted if macros and macros.isdisjoint(flags.macros)]
    return max((option for option in options if option not in tried), key=options.count, default=None)
