"""Facts to findings: one short module for each rule or close family."""

from __future__ import annotations

from collections.abc import Iterator

from launchlint.analysis.facts import Facts
from launchlint.checks import children, graphs, ordering, size
from launchlint.checks.draft import Draft

_CHECKS = (
    ordering.stale_launch_config,
    ordering.stale_reads,
    ordering.async_buffer_reuse,
    size.tiny_launch,
    size.one_thread_blocks,
    children.cdp_per_thread,
    children.cdp_control_chain,
    graphs.graph_candidate,
    graphs.graph_not_reused,
)


def run_checks(facts: Facts) -> Iterator[Draft]:
    for check in _CHECKS:
        yield from check(facts)
