"""Launches that CUDA rejects: always, or for some inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from launchlint.checks.draft import Draft, Label, as_called, given, kernel_name, way_to
from launchlint.core.findings import Severity
from launchlint.core.spans import Span
from launchlint.ordering.facts import Facts, Launch, OptIn
from launchlint.ordering.timeline import Action
from launchlint.sizes import limits
from launchlint.sizes.limits import Evidence, Kind, Risk, Risks, Size
from launchlint.sizes.shapes import Shape
from launchlint.sizes.variables import is_of_pytorch, name_of
from launchlint.symbolic.terms import Atom

_SHARED_BYTES = 48 * 1024
_SHARED_BYTES_ON_REQUEST, _OVERSIZED_SHARED_BYTES = 227 * 1024, 328 * 1024
"""The most that any GPU grants, and the most in its oversized mode."""
_SHARED_BYTES_IN_HIP = 160 * 1024
"""The most that any of AMD's GPUs has. It takes no request."""
_OPT_IN = "raise `cudaFuncAttributeMaxDynamicSharedMemorySize` first, or use less"


class _Fault(NamedTuple):
    words: str
    help: str
    is_certain: bool = True


def _name(size: Size) -> str:
    return {
        Kind.GRID: f"`grid.{'xyz'[size.axis]}`",
        Kind.THREADS: "the number of threads in a block",
        Kind.DEPTH: "`block.z`",
        Kind.ACROSS: "`grid.x` times `block.x`",
        Kind.SHARED: "the number of bytes of shared memory",
    }[size.kind]


def _where(value: limits.Value) -> str:
    return "for one of the values that it chooses between, " if value.is_one_of_several else ""


def _is_hip(launch: Launch, facts: Facts) -> bool:
    return launch.written.span.path in facts.hip_paths


def _may_be_configured(launch: Launch, shape: Shape, facts: Facts) -> bool:
    is_named = launch.kernel or launch.is_chosen
    return not is_named or shape.may_raise_its_limit or any(map(launch.instance.may_be, facts.configured))


def _opt_ins(launch: Launch, facts: Facts) -> list[OptIn]:
    return [each for each in facts.opt_ins if launch.instance.may_be(each.instance)]


def _is_for_another_launch(opt_in: OptIn, launch: Launch, facts: Facts) -> bool:
    """It lasts, so it covers this launch too, but only once that other function has run."""
    own = (each for each in facts.launches if each.root is opt_in.root and each.instance.may_be(opt_in.instance))
    return opt_in.root is not launch.root and any(own) and opt_in.root.name != "main"


def _shared_faults(launch: Launch, shape: Shape, facts: Facts) -> Iterator[_Fault]:
    for value in limits.values_of(shape.shared, shape, _SHARED_BYTES - launch.static_shared + 1):
        total = value.number + launch.static_shared
        if not value.number or total <= _SHARED_BYTES or value.is_compared:
            continue
        opt_ins = _opt_ins(launch, facts)
        is_certain = value.is_reachable and not launch.is_chosen
        needs = f"{_where(value)}it needs {total:,} bytes of shared memory"
        granted = max((_SHARED_BYTES_ON_REQUEST if it.bytes is None else it.bytes for it in opt_ins), default=0)
        if (is_hip := _is_hip(launch, facts)) or _may_be_configured(launch, shape, facts):
            if total > (most := _SHARED_BYTES_IN_HIP if is_hip else _OVERSIZED_SHARED_BYTES):
                yield _Fault(f"{needs}, past the limit of {most:,}", "use less", value.is_reachable)
        elif not opt_ins:
            yield _Fault(f"{needs}, past the limit of {_SHARED_BYTES:,}", _OPT_IN, is_certain)
        elif total > _SHARED_BYTES_ON_REQUEST:
            yield _Fault(f"{needs}, past the limit of {_SHARED_BYTES_ON_REQUEST:,}", "use less", is_certain)
        elif value.number > granted:
            asked = f"{_where(value)}it asks for {value.number:,} bytes of shared memory"
            yield _Fault(f"{asked}, past the {granted:,} that it opted in to", "opt in to as much", is_certain)
        elif all(_is_for_another_launch(each, launch, facts) for each in opt_ins):
            unless = f"unless `{opt_ins[0].root.name}` has run and raised it"
            yield _Fault(f"{needs}, past the limit of {_SHARED_BYTES:,}, {unless}", _OPT_IN, is_certain=False)


def _faults(launch: Launch, shape: Shape, facts: Facts) -> Iterator[_Fault]:
    for size in limits.sizes(shape, is_hip=_is_hip(launch, facts)):
        most = min(size.limit, launch.most_threads or size.limit) if size.kind is Kind.THREADS else size.limit
        for value in limits.values_of(size.term, shape, most + 1):
            stated = f"{_where(value)}{_name(size)} is {value.number:,}"
            # A size that starts at 0 and is set by each case of a dispatch stays 0 only where no case is taken.
            if value.number == 0 and not value.is_one_of_several:
                yield _Fault(stated, "skip the launch when there is nothing to do, and round the grid up")
            elif value.number <= most or value.is_compared:
                continue
            elif value.number > size.limit:
                words = f"{stated}, past the limit of {size.limit:,}"
                is_across = size.kind is Kind.ACROSS
                help = "use fewer blocks, and let the kernel stride" if is_across else "move the excess to `grid.x`"
                yield _Fault(words, help, value.is_reachable)
            else:
                words = f"{stated}, past its `__launch_bounds__` of {most:,}"
                yield _Fault(words, "make the two agree", not value.is_one_of_several)
    for axis, grid, cluster in zip("xyz", shape.grid, shape.cluster or (), strict=False):
        blocks, each = shape.knowledge.value(grid), shape.knowledge.value(cluster)
        if blocks and each and blocks % each:
            words = f"`grid.{axis}` is {blocks:,}, which its cluster of {each:,} does not divide"
            yield _Fault(words, "round the grid up to a multiple of the cluster")
    yield from _shared_faults(launch, shape, facts)


def invalid_launch_config(facts: Facts) -> Iterator[Draft]:
    for launch in as_called(facts.launches, lambda each: each.site):
        faults = (each for shape in launch.shapes for each in _faults(launch, shape, facts))
        if fault := max(faults, key=lambda each: each.is_certain, default=None):
            message = f"the launch of {kernel_name(launch)} fails: {fault.words}"
            trace = tuple(way_to(launch.site, "only `cudaGetLastError` would show that the kernel never ran"))
            severity = Severity.ERROR if fault.is_certain else Severity.WARNING
            yield Draft("invalid-launch-config", severity, launch.site.span, message, fault.help, trace, launch)


def _risks(launch: Launch, facts: Facts) -> Risks:
    shape, is_hip = launch.shapes[0], _is_hip(launch, facts)
    is_raised = is_hip or _may_be_configured(launch, shape, facts) or _opt_ins(launch, facts)
    return limits.risks(shape, None if is_raised else _SHARED_BYTES, is_hip=is_hip)


def _checked_launches(facts: Facts) -> set[Launch]:
    """Those whose rejection the program would take for a failure, since it asks later, or Thrust or CUB does."""
    found = set()
    for timeline in facts.timelines:
        is_asked = False
        for operation in reversed(timeline.operations):
            is_asked |= operation.action is Action.LAST_ERROR or operation.name.startswith(("thrust::", "cub::"))
            if (latest := operation.launch) and (is_asked or latest.returns_status):
                found.add(latest)
    return found


class _Known:
    """What all the launches of a file risk, and guard against."""

    def __init__(self, risks: dict[Launch, Risks]) -> None:
        self.risks = risks
        self.guarded: dict[bool, dict[Launch, list[Atom]]] = {False: {}, True: {}}
        """By whether it is against an empty input."""
        for launch, own in risks.items():
            for variable, is_empty in own.guarded:
                self.guarded[is_empty].setdefault(launch, []).append(variable)
        self.telling = [launch for launch, own in risks.items() if own.guarded or own.tiled]
        self.careless = {it.site.span for it, own in risks.items() if any(not each.value for each in own.open)}


def _reason(risk: Risk, launch: Launch, known: _Known, is_checked: bool) -> str:
    """Why such an input is likely to come. Empty if nothing shows that."""
    is_empty, name = not risk.value, name_of(risk.variable)
    match risk.evidence:
        case Evidence.WRAPS:
            return "the subtraction is unsigned"
        case Evidence.SMALL:
            return "the size is rounded down, though the count need be no multiple"
        case Evidence.ORDINARY:
            return "an input of an ordinary size is enough"
        case Evidence.ROOM:
            return "`grid.x`, which has no such limit, is 1"
        case Evidence.PRODUCT:
            return "the size is a product of inputs, and nothing bounds it"
        case Evidence.RESULT if is_checked:
            return "the GPU may have counted none, and the next error check then fails"
        case Evidence.COUNT if not is_empty:
            return "the size is a dimension of the data, and nothing bounds it"
    guarded = known.guarded[is_empty]
    if not is_empty and risk.size.term == risk.variable.term and risk.size.kind is Kind.GRID and launch in guarded:
        return "the launch bounds its other axis, and not this one"
    for other in (each for each in known.telling if each.site.span != launch.site.span):
        is_alike = not is_empty and name and name in map(name_of, guarded.get(other, ()))
        is_beside = other.root is launch.root and risk.variable in guarded.get(other, ())
        if is_alike or (is_beside and is_checked):
            return f"the launch of {kernel_name(other)} guards against that, and this one does not"
        is_bare = not is_empty and risk.size.kind is Kind.GRID and risk.size.term == risk.variable.term
        # One letter means something else in each function.
        if is_bare and any(
            it is risk.variable or (name[1:] and name == name_of(it)) for it in known.risks[other].tiled
        ):
            return f"the launch of {kernel_name(other)} expects that count to be large"
    if risk.evidence is Evidence.COUNT:
        if len({each.site.span for each in guarded} - {launch.site.span}) > len(known.careless):
            return "most launches in this file are skipped when there is nothing to do, and this one is not"
        if is_checked:
            return "the data may be empty, and the next error check then fails"
        if is_of_pytorch(risk.variable):
            return "the tensor may be empty, and PyTorch's next operator then raises this launch's error"
    return ""


def _stated(risk: Risk) -> str:
    if risk.value is None:
        return f"{given(risk.case)}{_name(risk.size)} wraps around"
    limit = f", past the limit of {risk.size.limit:,}" if risk.value else ""
    return f"{given(risk.case)}{_name(risk.size)} is {risk.value:,}{limit}"


def _remedy(risk: Risk) -> str:
    if risk.evidence is Evidence.SMALL:
        return "round the grid up, or make it at least 1"
    if not risk.value:
        return "return early when there is nothing to do"
    if risk.size.kind is Kind.SHARED:
        return "raise `cudaFuncAttributeMaxDynamicSharedMemorySize` first, or assert a bound"
    return "clamp the size and let the kernel stride, move it to `grid.x`, or assert a bound"


def _draft(launch: Launch, risk: Risk, reason: str) -> Draft:
    verb = "goes wrong" if risk.value is None else "fails"
    return Draft(
        "unbounded-launch-config",
        Severity.WARNING,
        launch.site.span,
        f"for some inputs the launch of {kernel_name(launch)} {verb}: {_stated(risk)}",
        _remedy(risk),
        tuple(way_to(launch.site, reason or "the size comes from the data, and nothing bounds it")),
        launch,
        when_named=True,
    )


def unbounded_launch_config(facts: Facts) -> Iterator[Draft]:
    """By default, a note where there is evidence. Selected by name, a warning with or without it."""
    launches = as_called(facts.launches, lambda it: it.site)
    known = _Known({each: _risks(each, facts) for each in launches if each.shapes})
    checked = _checked_launches(facts)
    alike: dict[object, dict[Span, Draft]] = {}
    for launch, risks in known.risks.items():
        ranked = sorted(risks.open, key=lambda each: (each.evidence is None, not each.value))
        reasons = ((each, _reason(each, launch, known, launch in checked)) for each in ranked)
        for risk, reason in [next((each for each in reasons if each[1]), (ranked[0], ""))] if ranked else ():
            yield (draft := _draft(launch, risk, reason))
            note = replace(draft, severity=Severity.NOTE, when_named=False)
            is_empty = not risk.value and risk.evidence is not Evidence.SMALL
            count = risk.case[0].name if risk.case else ""
            inputs = "empty" if is_empty else (risk.size.kind, bool(risk.value), count or draft.span)
            if reason:
                alike.setdefault((draft.span.path, inputs), {}).setdefault(draft.span, note)
    # Which inputs are allowed is decided for a whole file, so the launches that one count breaks share a note.
    for first, *others in ([notes[each] for each in sorted(notes)] for notes in alike.values()):
        yield replace(
            first, trace=(*first.trace, *(Label(each.span, "this one is at the same risk") for each in others))
        )
