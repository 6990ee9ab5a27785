"""What each graph does when it is launched, and what becomes of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import NamedTuple

from launchlint.core.records import mutable
from launchlint.effects import vocabulary as does
from launchlint.effects.values import Site, Value, as_term
from launchlint.effects.vocabulary import Change
from launchlint.models import Memory
from launchlint.ordering.facts import Dangling, Event, Graph
from launchlint.ordering.host.captures import Captures
from launchlint.ordering.order import Work
from launchlint.ordering.run import Run
from launchlint.ordering.scope import Scope
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Atom, Term


@mutable
class Recipe:
    """The nodes of a `cudaGraph_t`."""

    work: list[Work] = field(default_factory=list)
    instances: list[Graph] = field(default_factory=list)
    is_known: bool = True
    """False once a node may have been changed, or a callback may signal the host."""
    is_kept: bool = False
    is_destroyed: bool = False
    may_have_run: bool = False
    """Whether code that is out of sight has had the chance to launch it."""

    @property
    def outlives_the_run(self) -> bool:
        is_launched = any(each.launches or each.refreshed for each in self.instances)
        has_instance = any(each.kept and not each.destroyed for each in self.instances)
        return not is_launched and (has_instance or (self.is_kept and not self.is_destroyed))


class _Death(NamedTuple):
    work: Work
    site: Site


class Graphs:
    def __init__(self, run: Run, captures: Captures) -> None:
        self._run, self._captures = run, captures
        self._by_handle: dict[Atom | None, Graph | Recipe] = {}
        self._by_site: dict[Site, Graph] = {}
        self._recipes: dict[Term, Recipe] = {}
        """By the handle of the graph, and of each instance of it."""
        self._destroyed: dict[Term, Site] = {}

    def add_node(self, graph: Term, work: Sequence[Work]) -> None:
        if recipe := self._recipes.get(graph):
            recipe.work += work

    def add_callback(self, graph: Term | None) -> None:
        if graph is not None and (recipe := self._recipes.get(graph)):
            recipe.is_known = False
        for each in self._run.state.captures:
            each.capture.signals_outside = True

    def _meanings(self, value: Value | None) -> list[object]:
        if value is None or not self._recipes:
            return []
        return [self._by_handle[atom] for atom in sorted(as_term(value).leaves()) if atom in self._by_handle]

    def escape(self, value: Value) -> None:
        for each in self._meanings(value):
            if isinstance(each, Graph):
                each.kept = True
            elif isinstance(each, Recipe):
                each.is_kept = True

    def doubt(self) -> None:
        for recipe in self._recipes.values():
            recipe.may_have_run |= recipe.is_kept or any(each.kept for each in recipe.instances)

    def hand_over(self, value: Value) -> None:
        for each in self._meanings(value):
            if isinstance(each, Recipe):
                each.may_have_run = True
        for graph in (each for each in self._meanings(value) if isinstance(each, Graph)):
            graph.refreshed = True
            if recipe := self._recipes.get(as_term(value)):
                recipe.is_known = False

    def change(self, effect: does.ChangeGraph, stream: Term, scope: Scope) -> None:
        site, handle = scope.site(effect.site), scope.handle(effect.graph)
        graphs = [each for each in self._meanings(handle) if isinstance(each, Graph)]
        source = self._recipes.get(scope.size(effect.source) or terms.ZERO) or Recipe()
        match effect.change:
            case Change.END_CAPTURE:
                ended = self._captures.end(stream, site)
                work = [each for capture in ended for each in capture.work]
                self._create(handle, Recipe(work, is_known=not any(each.signals_outside for each in ended)))
            case Change.CREATE:
                self._create(handle, Recipe(list(source.work), is_known=source.is_known))
            case Change.INSTANTIATE:
                self._instantiate(handle, source, site, scope.size(effect.replaced))
            case Change.UPDATE | Change.UPDATE_KERNEL_NODE:
                for recipe in self._recipes.values():
                    recipe.is_known &= effect.change is Change.UPDATE_KERNEL_NODE
                    recipe.work = [each for each in recipe.work if not each.kernel]
                for graph in graphs:
                    graph.refreshed = True
            case Change.DESTROY:
                self._destroy(handle, graphs, site)
        self._run.note(Event.GRAPH)

    def _create(self, handle: Term, recipe: Recipe) -> None:
        self._recipes[handle] = self._by_handle[handle.atom] = recipe

    def _instantiate(self, handle: Term, recipe: Recipe, site: Site, replaced: Term | None) -> None:
        run = self._run
        if site not in self._by_site:
            self._by_site[site] = Graph(site, run.loop_facts(), run.root, is_timed=run.last_event is Event.CLOCK)
            run.facts.graphs.append(self._by_site[site])
        graph = self._by_handle[handle.atom] = self._by_site[site]
        if replaced is not None and (destroyed := self._destroyed.get(replaced)):
            graph.destroyed, graph.replaces = destroyed, True
        self._recipes[handle] = recipe
        recipe.instances.append(graph)
        run.note(graph)

    def launch(self, handle: Term, site: Site, stream: Term) -> list[Work]:
        """The work that the graph queues."""
        run, recipe = self._run, self._recipes.get(handle)
        for graph in (each for each in self._meanings(handle) if isinstance(each, Graph)):
            graph.launches[site] = run.loop_facts()
        work = recipe.work if recipe and recipe.is_known else []
        if run.state.captures:
            return work
        run.facts.dangling += [Dangling(*death, site) for death in self._deaths() if death.work in work]
        return [each._replace(site=site, stream=stream) for each in work]

    def _destroy(self, handle: Term, graphs: list[Graph], site: Site) -> None:
        self._destroyed[handle] = site
        if isinstance(recipe := self._by_handle.get(handle.atom), Recipe):
            recipe.is_destroyed = True
        for graph in graphs:
            if self._run.loop_facts()[: len(graph.loops)] == graph.loops:
                graph.destroyed = site

    @property
    def holds_memory(self) -> bool:
        return bool(self._recipes or self._run.state.captures)

    def dies(self, base: Atom, site: Site) -> None:
        """An object's life ends. A graph's copy keeps its address, not its contents."""
        run = self._run
        held = [each.capture.work for each in run.state.captures]
        held += [each.work for each in self._recipes.values() if not each.may_have_run]
        for work in (each for works in held for each in works if each not in self._captures.unsure_work):
            is_host_copy = not work.kernel and work.memory in (Memory.PAGEABLE, Memory.PINNED)
            if work.place.base is base and is_host_copy and all(work != death.work for death in self._deaths()):
                run.note(_Death(work, site))

    def _deaths(self) -> list[_Death]:
        return [what for what, turn in self._run.state.done if turn is None and isinstance(what, _Death)]

    def conclude(self) -> None:
        """At the end of a root."""
        run = self._run
        for graph in run.facts.graphs:
            graph.each_call = (graph, None) in run.state.done
        living = [each.work for each in self._recipes.values() if each.is_known and each.outlives_the_run]
        still_open = (each.capture for each in run.state.captures if not self._captures.may_be_over(each.capture))
        living += [each.work for each in still_open if not each.is_doubted]
        run.facts.dangling += [Dangling(*death) for death in self._deaths() if any(death.work in it for it in living)]
