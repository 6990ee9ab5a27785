"""Facts to findings: one short module for each rule or close family."""

from __future__ import annotations

from collections.abc import Iterator

from launchlint.analysis.facts import Facts
from launchlint.checks import children, graphs, ordering, size
from launchlint.checks.draft import Draft
from launchlint.thresholds import Thresholds

_CHECKS = (
    ordering.stale_launch_config,
    ordering.stale_reads,
    ordering.async_buffer_reuse,
    size.tiny_launch,
    size.one_thread_blocks,
    children.cdp_per_thread,
    children.cdp_control_chain,
    graphs.graph_not_reused,
)


_CHECKS_WITH_THRESHOLDS = (graphs.graph_candidate,)


def run_checks(facts: Facts, thresholds: Thresholds) -> Iterator[Draft]:
    for check in _CHECKS:
        yield from check(facts)
    for tuned in _CHECKS_WITH_THRESHOLDS:
        yield from tuned(facts, thresholds)
