"""A translation unit as the analysis sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from launchlint import ir
from launchlint.core.patterns import lazy
from launchlint.languages.cxx.flags import Flags
from launchlint.languages.cxx.lowering.declarations import Declarations
from launchlint.languages.cxx.parsing.libclang import K
from launchlint.languages.cxx.parsing.parse import Parse, parse
from launchlint.languages.cxx.parsing.repair import Repairs
from launchlint.languages.cxx.text.features import depends_on_architecture, hiding_directives, macros_that_reveal
from launchlint.languages.cxx.text.headers import Closure
from launchlint.languages.cxx.text.lexer import Directive, Source, distinct_words, words_in
from launchlint.languages.cxx.text.pruning import COPIES
from launchlint.languages.suffixes import CUDA_SUFFIXES, suffix

if TYPE_CHECKING:
    from launchlint.languages.directives.in_cxx import Directives

_CUDA_HEADERS = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "hip/hip_runtime.h", "hip/hip_runtime_api.h")
_ON_DEVICE = (ir.Side.KERNEL, ir.Side.DEVICE)
_SHARING = frozenset({"__shared__", "HIP_DYNAMIC_SHARED"})
_DYNAMIC_SHARED = lazy(rb"__shared__[^;\[]*\w(?=\s*\[\s*\])|HIP_DYNAMIC_SHARED\s*\([^;()]*\w")


def _called_by(function: ir.Function) -> str:
    """An operator is not named where it is called, but its class is."""
    return function.name.partition("::operator")[0].rpartition(":")[2]


def _defines_per_thread_in_time(closure: Closure, parsed: Parse) -> bool:
    """The macro counts only before CUDA's headers, which nvcc includes ahead of a CUDA file's first line."""
    macro = f"{'HIP' if closure.is_hip else 'CUDA'}_API_PER_THREAD_DEFAULT_STREAM"
    return (closure.is_hip or suffix(closure.main.path) not in CUDA_SUFFIXES) and any(
        directive.name == "define"
        and directive.argument.startswith(macro)
        and parsed.is_compiled(source.path, directive.start)
        and not any(each.start < directive.start and each.name in _CUDA_HEADERS for each in source.includes)
        for source in closure.sources.values()
        if macro in source.words
        for directive in source.directives
    )


class Identity(NamedTuple):
    """What tells whether two units declare the same thing."""

    spelling: str
    usr: str
    pattern_usr: str | None
    """Of the template that it specializes."""
    is_external: bool
    is_complete: bool
    """Whether its unit has its definition."""
    is_a_class: bool
    """Whether it is the definition of one."""


class Unit:
    """The `ir.Program` of one file under one set of macros.

    nvcc compiles a file twice, and defines `__CUDA_ARCH__` only for the device. The second parse is made only when
    a device function that the analysis asks for has inactive code.
    """

    def __init__(self, closure: Closure, flags: Flags, features: frozenset[str], repairs: Repairs) -> None:
        self.closure = closure
        self.path = closure.main.path
        self.has_managed_variables = any("__managed__" in source.words for source in closure.sources.values())
        self.includes_pytorch = any(
            each.name.startswith(("torch/", "ATen/")) for source in closure.sources.values() for each in source.includes
        )
        self.linking = ir.Linking(flags.relocatable, flags.link_time_optimised, flags.uses_gencode)
        self.features = sorted(features)
        self._macros: Mapping[str, str | None] = {**dict.fromkeys(sorted(features), "1"), **flags.macros}
        self._on_device = (
            ("__HIP_DEVICE_COMPILE__", "1") if closure.is_hip else ("__CUDA_ARCH__", str(flags.architecture))
        )
        """The macro that only the device's compilation defines, and its value."""
        self._repairs = repairs
        self.lacks_a_body = False
        """Whether the analysis asked for a function that was pruned, and so got one without a body."""
        self.met: list[str] = []
        """The keys of the declarations that any parse has come upon so far."""
        self._host = Declarations(parse(closure, self._macros, repairs), self.met)
        self.per_thread_default_stream = flags.per_thread_default_stream or _defines_per_thread_in_time(
            closure, self._host.parse
        )
        self._mentions = cache(self._words)
        self._signatures: dict[str, ir.Function] = {}
        self._functions: dict[tuple[str, bool], ir.Function] = {}
        self._records: dict[str, ir.Record] = {}
        self._definitions = self._own_definitions(self._host)
        self._parses = [self._host]
        self.directives: Directives | None = None
        if closure.offloads:
            from launchlint.languages.directives import in_cxx

            self.directives = in_cxx.Directives(closure, self._macros, flags.offloading, self, self.parse.is_compiled)
        self._definitions += self._overrides_in_headers()
        launches = ((source, each.open[0]) for source in closure.own for each in source.launches)
        if any(self.parse.is_skipped(it.path, at) and depends_on_architecture(it, at) for it, at in launches):
            self._definitions += [key for key in self._own_definitions(self._device) if key not in self._definitions]

    @cached_property
    def _device(self) -> Declarations:
        macros = dict([self._on_device, *self._macros.items()])
        self._parses.append(Declarations(parse(self.closure, macros, self._repairs), self.met))
        return self._parses[-1]

    def _own_definitions(self, declarations: Declarations) -> list[str]:
        return [key for source in self.closure.own for key in declarations.definitions(source.path)]

    def _overrides_in_headers(self) -> Iterator[str]:
        """A file that makes an object compiles its virtual methods, though only other files call them."""
        own = self.closure.own
        headers = (each for each in self.closure.sources.values() if each.does_gpu_work and each not in own)
        for key in (key for each in headers if COPIES.search(each.code) for key in self._host.definitions(each.path)):
            method = self.signature(key)
            name = method.owner.name.rpartition(":")[2] if method.virtual and method.owner else ""
            if any(name in each.words for each in own) and COPIES.search(self.parse.text(method.span)):
                yield key

    @property
    def parse(self) -> Parse:
        return self._host.parse

    def is_active(self, offset: int, path: str = "") -> bool:
        """Whether any parse made so far compiled the code at this offset, in the file itself or in a header."""
        is_ignored = self.directives and self.directives.needed_macro(path or self.path, offset)
        return not is_ignored and any(each.parse.is_compiled(path or self.path, offset) for each in self._parses)

    def _hidden_place(self, path: str, offset: int) -> tuple[Source, int, list[ir.Span]]:
        """The place itself, or the `#include` that would have led to it, with its file's inactive parts."""
        seen = set()
        while path not in self.parse.entered and path not in seen and path in self.closure.includers:
            seen.add(path)
            path, offset = self.closure.includers[path][0]
        return self.closure.sources[path], offset, self.parse.skipped.get(path, [])

    def macros_that_reveal(self, path: str, offset: int) -> frozenset[str]:
        needed = self.directives.needed_macro(path, offset) if self.directives else ""
        return macros_that_reveal(*self._hidden_place(path, offset)).union([needed] if needed else ())

    def hiding_directives(self, path: str, offset: int) -> list[Directive]:
        return hiding_directives(*self._hidden_place(path, offset))

    @property
    def invented_macros(self) -> set[str]:
        return self._repairs.invented_macros

    @property
    def local_methods(self) -> list[str]:
        return [key for each in self._parses for key in each.local_methods]

    @property
    def too_deep(self) -> list[ir.Span]:
        return [span for each in self._parses for span in each.too_deep]

    def definitions(self) -> Sequence[str]:
        return self._definitions

    def _owner(self, key: str) -> Declarations:
        return self._host if key in self._host.cursors else self._device

    def knows(self, key: str) -> bool:
        return key in self._host.cursors or key in self._parses[-1].cursors

    def identity(self, key: str) -> Identity:
        cursor = self._owner(key).cursors[key]
        pattern, is_a_class = cursor.pattern(), cursor.kind in K.RECORDS and cursor.is_definition()
        is_complete = cursor.definition() is not None
        pattern_usr = None if pattern is None else pattern.usr()
        return Identity(cursor.spelling(), cursor.usr(), pattern_usr, cursor.is_external(), is_complete, is_a_class)

    def meet_definitions(self, path: str) -> None:
        """Come to know all of a header's functions, not only those that lowered code has named."""
        list(self._host.definitions(path))

    def is_pruned(self, key: str) -> bool:
        """Whether it is a header's function whose body was left out of the parse."""
        owner = self._owner(key)
        if (cursor := owner.cursors[key]).kind not in K.FUNCTIONS:
            return False
        span = owner.unit.span(cursor)
        return any(map(span.holds, self._repairs.emptied.get(span.path, ())))

    def is_defined(self, key: str) -> bool:
        """Whether the function has a body, which is cheaper to ask than to lower it."""
        return self._owner(key).has_body(key)

    def signature(self, key: str) -> ir.Function:
        if key not in self._signatures:
            owner = self._owner(key)
            self._signatures[key] = owner.signature(owner.cursors[key])
        return self._signatures[key]

    def function(self, key: str, on_device: bool = False) -> ir.Function:
        if (key, on_device) not in self._functions:
            owner, signature = self._owner(key), self.signature(key)
            if self.is_pruned(key):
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
            function = owner.function(owner.cursors[key], signature)
            function = self._functions[key, on_device] = (
                self.directives.woven(function) if self.directives else function
            )
            if is_shared:
                self._functions[key, not on_device] = function
        return self._functions[key, on_device]

    def _differs_on_device(self, span: ir.Span) -> bool:
        return any(map(span.holds, self.parse.skipped.get(span.path, ()))) and any(
            self._on_device[0] in source.words for source in self.closure.sources.values()
        )

    def global_named(self, name: str, span: ir.Span) -> ir.Expr | None:
        return self._host.global_named(name, span)

    def record(self, key: str) -> ir.Record:
        if key not in self._records:
            owner = self._owner(key)
            self._records[key] = owner.record(owner.cursors[key])
        return self._records[key]

    def may_launch_children(self, key: str) -> bool:
        return not self._launching_words.isdisjoint(self._mentions(self.signature(key).span))

    def may_use_dynamic_shared_memory(self, key: str) -> bool:
        span = self.signature(key).span
        return bool(self._dynamic_shared) and (
            any(map(span.holds, self._dynamic_shared)) or not self._sharing_words.isdisjoint(self._mentions(span))
        )

    def _words(self, span: ir.Span) -> frozenset[str]:
        return distinct_words(self.parse.text(span))

    @cached_property
    def _launching_words(self) -> set[str]:
        sources = self._repairs.sources.values()  # A pruned function reaches nothing.
        has_macros = any(launch.in_macro for source in sources for launch in source.launches)
        return self._reaching({"$"}, [source.path for source in sources if source.launches], macros=has_macros)

    @cached_property
    def _dynamic_shared(self) -> list[ir.Span]:
        """Each `extern __shared__` declaration, up to its name."""
        sources = (source for source in self.closure.sources.values() if not _SHARING.isdisjoint(source.words))
        return [ir.Span(each.path, *found.span()) for each in sources for found in _DYNAMIC_SHARED.finditer(each.code)]

    @cached_property
    def _sharing_words(self) -> set[str]:
        headers = list({span.path: None for span in self._dynamic_shared})
        functions = [self.signature(key) for path in headers for key in self._host.definitions(path)]
        names: set[str] = set()
        for span in self._dynamic_shared:
            holder = next((each for each in functions if each.span.holds(span)), None)
            if holder is None:
                names.update(words_in(self.parse.text(span))[-1:])
            elif holder.side is not ir.Side.KERNEL:
                names.add(_called_by(holder))
        return self._reaching(names, headers, macros=True) if names else names

    def _reaching(self, words: set[str], headers: list[str], *, macros: bool) -> set[str]:
        """These words, and the macros and device functions whose text leads to one of them.

        Kernels are most of a file and few of them reach any given thing, so this spares lowering them.
        """
        mentions = [(name, self._mentions(span)) for name, span in self._device_bodies(headers, macros)]
        while more := {name for name, mentioned in mentions if name not in words and mentioned & words}:
            words |= more
        return words

    def _device_bodies(self, headers: list[str], macros: bool) -> Iterator[tuple[str, ir.Span]]:
        for source in self.closure.sources.values() if macros else ():
            yield from ((macro.name, ir.Span(source.path, macro.start, macro.end)) for macro in source.macros)
        for key in chain(self._definitions, *(self._host.definitions(path) for path in headers if path != self.path)):
            function = self.signature(key)
            if function.side in (ir.Side.DEVICE, ir.Side.BOTH):
                yield _called_by(function), function.span
