"""A translation unit as the analysis sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain

from launchlint import ir
from launchlint.frontend.declarations import Declarations
from launchlint.frontend.features import depends_on_architecture
from launchlint.frontend.flags import Flags
from launchlint.frontend.headers import Closure
from launchlint.frontend.lexer import words_in
from launchlint.frontend.parse import Parse, parse
from launchlint.frontend.repair import Repairs

_ON_DEVICE = (ir.Side.KERNEL, ir.Side.DEVICE)


class Unit:
    """The `ir.Program` of one file under one set of macros.

    nvcc compiles a file twice, and defines `__CUDA_ARCH__` only for the device. The second parse is made only when
    a device function that the analysis asks for has inactive code.
    """

    def __init__(self, closure: Closure, flags: Flags, features: frozenset[str], repairs: Repairs) -> None:
        self.closure = closure
        self.path = closure.main.path
        self.per_thread_default_stream = flags.per_thread_default_stream or any(
            directive.name == "define" and directive.argument.startswith("CUDA_API_PER_THREAD_DEFAULT_STREAM")
            for source in closure.sources.values()
            if "CUDA_API_PER_THREAD_DEFAULT_STREAM" in source.words
            for directive in source.directives
        )
        self.has_managed_variables = any("__managed__" in source.words for source in closure.sources.values())
        self.features = sorted(features)
        self._macros: Mapping[str, str | None] = {**dict.fromkeys(sorted(features), "1"), **flags.macros}
        self._architecture = flags.architecture
        self._repairs = repairs
        self.lacks_a_body = False
        """Whether the analysis asked for a function that was pruned, and so got one without a body."""
        self._host = Declarations(parse(closure, self._macros, repairs))
        self._signatures: dict[str, ir.Function] = {}
        self._functions: dict[tuple[str, bool], ir.Function] = {}
        self._records: dict[str, ir.Record] = {}
        self._definitions = list(self._host.definitions(self.path))
        self._parses = [self._host]
        main = closure.main
        hidden = [each.open[0] for each in main.launches if self._host.parse.is_skipped(self.path, each.open[0])]
        if any(depends_on_architecture(main, offset) for offset in hidden):
            self._definitions += [key for key in self._device_definitions if key not in self._definitions]

    @cached_property
    def _device(self) -> Declarations:
        macros = {"__CUDA_ARCH__": str(self._architecture), **self._macros}
        self._parses.append(Declarations(parse(self.closure, macros, self._repairs)))
        return self._parses[-1]

    @cached_property
    def _device_definitions(self) -> list[str]:
        return list(self._device.definitions(self.path))

    @property
    def parse(self) -> Parse:
        return self._host.parse

    def is_active(self, offset: int) -> bool:
        """Whether any parse made so far compiled the file's code at this offset."""
        return not all(each.parse.is_skipped(self.path, offset) for each in self._parses)

    def definitions(self) -> Sequence[str]:
        return self._definitions

    def _owner(self, key: str) -> Declarations:
        return next(each for each in self._parses if key in each.cursors)

    def is_defined(self, key: str) -> bool:
        """Whether the function has a body, which is cheaper to ask than to lower it."""
        return self._owner(key).has_body(key)

    def signature(self, key: str) -> ir.Function:
        if key not in self._signatures:
            owner = self._owner(key)
            self._signatures[key] = owner.signature(owner.cursors[key])
        return self._signatures[key]

    def function(self, key: str, *, on_device: bool = False) -> ir.Function:
        if (key, on_device) not in self._functions:
            owner, signature = self._owner(key), self.signature(key)
            if any(map(signature.span.holds, self._repairs.emptied.get(signature.span.path, ()))):
                self.lacks_a_body = True
                return signature
            is_device_code = signature.side in _ON_DEVICE or (on_device and signature.side is ir.Side.BOTH)
            if owner is self._host and is_device_code and self._differs_on_device(signature.span):
                if key not in self._device.cursors:
                    list(self._device.definitions(signature.span.path))
                if key in self._device.cursors:
                    owner = self._device
                    signature = owner.signature(owner.cursors[key])
            is_shared = signature.side is not ir.Side.BOTH or not self._differs_on_device(signature.span)
            function = self._functions[key, on_device] = owner.function(owner.cursors[key], signature)
            if is_shared:
                self._functions[key, not on_device] = function
        return self._functions[key, on_device]

    def _differs_on_device(self, span: ir.Span) -> bool:
        return any(map(span.holds, self.parse.skipped.get(span.path, ()))) and any(
            "__CUDA_ARCH__" in source.words for source in self.closure.sources.values()
        )

    def record(self, key: str) -> ir.Record:
        if key not in self._records:
            owner = self._owner(key)
            self._records[key] = owner.record(owner.cursors[key])
        return self._records[key]

    def may_launch_children(self, key: str) -> bool:
        return not self._device_launchers.isdisjoint(words_in(self.parse.text(self.signature(key).span)))

    @cached_property
    def _device_launchers(self) -> set[str]:
        """Words whose presence in a device function's text means that it may reach a launch.

        They are `$`, the macros that hold a launch, and the device functions that mention any of these words.
        Kernels are most of a file and few of them launch anything, so this spares lowering them.
        """
        mentions = [(name, set(words_in(self.parse.text(span)))) for name, span in self._device_bodies()]
        words = {"$"}
        while more := {name for name, mentioned in mentions if name not in words and mentioned & words}:
            words |= more
        return words

    def _device_bodies(self) -> Iterator[tuple[str, ir.Span]]:
        """The macros and device functions that a launch may be reached through, by name."""
        sources = self.closure.sources.values()
        if any(launch.in_macro for source in sources for launch in source.launches):
            for source in sources:
                for macro in (each for each in source.directives if each.name == "define"):
                    yield "".join(words_in(macro.argument.encode())[:1]), ir.Span(source.path, macro.start, macro.end)
        headers = [source.path for source in sources if source.launches and source.path != self.path]
        for key in chain(self._definitions, *map(self._host.definitions, headers)):
            function = self.signature(key)
            if function.side in (ir.Side.DEVICE, ir.Side.BOTH):
                # An operator is not named where it is called, but its class is.
                yield function.name.partition("::operator")[0].rpartition(":")[2], function.span
