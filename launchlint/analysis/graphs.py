"""Follow stream capture, and what becomes of each instantiated graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from launchlint import ir
from launchlint.analysis import terms
from launchlint.analysis.arguments import Arguments
from launchlint.analysis.facts import Event, Graph
from launchlint.analysis.order import Work
from launchlint.analysis.terms import Term
from launchlint.analysis.values import Site, Value, as_term
from launchlint.models import Effect

if TYPE_CHECKING:
    from launchlint.analysis.machine import Machine


class Graphs:
    def __init__(self, machine: Machine) -> None:
        self._m = machine
        self._by_site: dict[Site, Graph] = {}
        self.captured: list[Work] = []
        self._work: dict[Term, list[Work]] = {}
        """What each graph, and each instance of one, does to host memory when it is launched."""
        self._destroyed: dict[Term, Site] = {}

    def _held_by(self, value: Value | None) -> list[Graph]:
        if value is None or not self._by_site:
            return []
        return [atom.meaning for atom in as_term(value).leaves() if isinstance(atom.meaning, Graph)]

    def escape(self, value: Value) -> None:
        for graph in self._held_by(value):
            graph.kept = True

    def hand_over(self, value: Value) -> None:
        for graph in self._held_by(value):
            graph.refreshed = True
        if self._work:
            self._work.pop(as_term(value), None)

    def apply(self, arguments: Arguments, stream: Term, span: ir.Span) -> None:
        m, site = self._m, arguments.site
        if not m.state.alive:
            return
        graphs = self._held_by(arguments.get("graph"))
        match arguments.model.effect:
            case Effect.BEGIN_CAPTURE:
                m.state.capturing, self.captured = True, []
            case Effect.END_CAPTURE:
                m.state.capturing = False
                self._work[handle := terms.unknown()] = self.captured
                m.effects.output(arguments, handle, span)
            case Effect.INSTANTIATE:
                self._instantiate(arguments, span)
            case Effect.LAUNCH_GRAPH:
                replayed = self._work.get(arguments.term("graph") or terms.ZERO, [])
                m.effects.enqueue(stream, [work._replace(site=site, stream=stream) for work in replayed])
                for graph in graphs:
                    graph.launches[site] = m.loops.facts()
            case Effect.UPDATE_GRAPH:
                self._work.clear()
                for graph in graphs:
                    graph.refreshed = True
            case Effect.DESTROY_GRAPH:
                self._destroyed[arguments.term("graph") or terms.ZERO] = site
                for graph in graphs:
                    if m.loops.facts()[: len(graph.loops)] == graph.loops:
                        graph.destroyed = site
            case _:
                return
        m.note(Event.GRAPH)

    def _instantiate(self, arguments: Arguments, span: ir.Span) -> None:
        m, site = self._m, arguments.site
        if site not in self._by_site:
            self._by_site[site] = Graph(site, m.loops.facts(), m.root)
            m.facts.graphs.append(self._by_site[site])
        graph = self._by_site[site]
        if (out := arguments.place("out")) and (destroyed := self._destroyed.get(as_term(m.memory.peek(out)))):
            graph.destroyed, graph.replaces = destroyed, True
        handle = terms.symbol(graph, low=1).term
        self._work[handle] = self._work.get(arguments.term("source") or terms.ZERO, [])
        m.effects.output(arguments, handle, span)
        m.note(graph)
