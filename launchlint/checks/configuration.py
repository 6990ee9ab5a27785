"""Launches that are written the wrong way round, or that nothing checks."""

from __future__ import annotations

from collections.abc import Iterator

from launchlint.checks.draft import Draft, as_called, kernel_name, way_to
from launchlint.core.findings import Severity
from launchlint.ordering.facts import Facts, Launch
from launchlint.ordering.timeline import UNSEEN, Action
from launchlint.sizes import items, names
from launchlint.sizes.shapes import MOST_THREADS
from launchlint.sizes.threads import WARP
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Term


def _is_divided_by(size: Term, divisor: Term) -> bool:
    return any(
        atom.operands[1] == divisor
        if atom.operator in ("/", "/.")
        else atom.operator in ("min", "max", "ceil", "real")
        and any(_is_divided_by(it, divisor) for it in atom.operands)
        for atom in size.atoms
    )


def _looks_like_a_grid(launch: Launch) -> bool:
    """An exact quotient may be the width of a row, unless the kernel checks its index in the whole grid."""
    quotient = launch.block.x.atom
    is_exact = quotient is not None and quotient.operator == "/" and not quotient.operands[0].constant
    return not is_exact or items.has_a_bound_on(launch.shapes[0])


def swapped_launch_config(facts: Facts) -> Iterator[Draft]:
    for launch in facts.launches:
        blocks = launch.blocks or 0
        axes = [(grid, block) for grid, block in zip(launch.grid, launch.block, strict=True) if grid != terms.ONE]
        is_a_block_size = WARP < blocks <= MOST_THREADS and not blocks % WARP
        is_bounded = all(each.knowledge.bounds(each.block.total())[1] <= MOST_THREADS for each in launch.shapes)
        is_divided = all(_is_divided_by(block, grid) for grid, block in axes)
        spelled = launch.shapes[0].surroundings.spelled if launch.shapes else ()
        crosswise = [names.is_of_a_block(spelled[0]), names.is_of_a_grid(spelled[1])] if spelled[1:] else [False]
        if is_a_block_size and not is_bounded and is_divided and _looks_like_a_grid(launch):
            yield Draft(
                "swapped-launch-config",
                Severity.WARNING,
                launch.site.span,
                f"the grid and the block of {kernel_name(launch)} look swapped: {blocks:,} blocks, "
                "each of a count divided by that",
                f"write `<<<blocks, threads>>>`; as it is, the launch fails once the quotient passes {MOST_THREADS:,}",
                tuple(way_to(launch.site, "the number of blocks comes first")),
                launch,
            )
        elif not is_bounded and (all(crosswise) or (any(crosswise) and all(spelled) and axes and is_divided)):
            yield Draft(
                "swapped-launch-config",
                Severity.WARNING,
                launch.site.span,
                f"the grid and the block of {kernel_name(launch)} look swapped: "
                f"`{spelled[0]}` is the number of blocks, and `{spelled[1]}` that of threads in each",
                f"exchange them; as it is, the launch fails once `{spelled[1]}` passes {MOST_THREADS:,}",
                tuple(way_to(launch.site, "the number of blocks comes first")),
                launch,
            )


def unchecked_launch(facts: Facts) -> Iterator[Draft]:
    outermost = set(as_called(facts.launches, lambda each: each.written))
    for timeline in (each for each in facts.timelines if each.is_whole):
        checks = [each for each in timeline.operations if each.action is Action.LAST_ERROR or each.action in UNSEEN]
        for operation in timeline.operations:
            launch = operation.launch
            if launch not in outermost or launch is None or launch.returns_status:
                continue
            if not any(each.index > operation.index and each.shares_a_path(operation) for each in reversed(checks)):
                yield Draft(
                    "unchecked-launch",
                    Severity.WARNING,
                    launch.written.span,
                    f"nothing checks whether the launch of {kernel_name(launch)} was accepted",
                    "check `cudaGetLastError()` after it; a later synchronize does not report a rejected launch",
                    tuple(way_to(launch.written, "no error check follows")),
                    launch,
                )
