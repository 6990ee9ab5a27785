"""nvcc's command line, reduced to the flags that change what the analysis sees. The rest are dropped."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from launchlint.errors import UsageError

NEWEST_ARCHITECTURE = 1200

_SOURCE = re.compile(r"[^-].*\.(cuh?|[ch](pp|xx|\+\+)?|cc|hh|hu|inl|ipp|tpp)")
_TAKES_A_VALUE = {
    "-D": "define", "--define-macro": "define",
    "-U": "undefine", "--undefine-macro": "undefine",
    "-I": "folder", "--include-path": "folder", "-isystem": "folder", "--system-include": "folder",
    "-include": "include", "--pre-include": "include",
    "-Xcompiler": "host", "--compiler-options": "host",
    "-default-stream": "stream", "--default-stream": "stream",
    "-arch": "target", "--gpu-architecture": "target", "-gencode": "gencode", "--generate-code": "gencode",
    "-code": "code", "--gpu-code": "code",
    "-rdc": "relocatable", "--relocatable-device-code": "relocatable",
}  # fmt: skip


@dataclass
class Flags:
    macros: dict[str, str | None] = field(default_factory=dict)
    """None for a macro that is undefined on purpose."""
    folders: list[str] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    architectures: list[int] = field(default_factory=list)
    relocatable: bool = False
    """Whether device code is compiled separately, to be linked later."""
    link_time_optimised: bool = False
    uses_gencode: bool = False

    @property
    def architecture(self) -> int:
        return max(self.architectures, default=NEWEST_ARCHITECTURE)

    @property
    def per_thread_default_stream(self) -> bool:
        return self.macros.get("CUDA_API_PER_THREAD_DEFAULT_STREAM") is not None


def parse_flags(arguments: Sequence[str]) -> Flags:
    flags = Flags()
    _read(list(arguments), flags)
    return flags


def _read(arguments: list[str], flags: Flags) -> None:
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name not in _TAKES_A_VALUE and argument[:2] in _TAKES_A_VALUE:
            name, value = argument[:2], argument[2:]
        elif name in _TAKES_A_VALUE and not equals:
            value = next(remaining, "")
        if name in _TAKES_A_VALUE:
            if not value:
                raise UsageError(f"the compiler flag {name} needs a value")
            _apply(_TAKES_A_VALUE[name], value, flags)
        flags.relocatable |= argument in ("-dc", "--device-c")
        flags.link_time_optimised |= argument in ("-dlto", "--dlink-time-opt", "-lto", "--lto")


def _apply(meaning: str, value: str, flags: Flags) -> None:
    # nvcc splits a value at each comma that is neither escaped nor quoted.
    items = [item.replace("\\,", ",") for item in re.findall(r'(?:\\,|"[^"]*"|[^,])+', value)]
    match meaning:
        case "define":
            for name, equals, body in (item.partition("=") for item in items):
                flags.macros[name] = body if equals else "1"
        case "undefine":
            flags.macros.update(dict.fromkeys(items))
        case "folder":
            flags.folders += map(os.path.abspath, items)
        case "include":
            flags.includes += items
        case "host":
            _read([word for item in items for word in item.split()], flags)
        case "stream" if value == "per-thread":
            flags.macros["CUDA_API_PER_THREAD_DEFAULT_STREAM"] = "1"
        case "relocatable":
            flags.relocatable = value == "true"
        case "target" | "gencode" | "code":
            flags.architectures += [int(number) * 10 for number in re.findall(r"(?:sm|compute|lto)_(\d+)", value)]
            flags.link_time_optimised |= "lto_" in value
            flags.uses_gencode |= meaning == "gencode"


def input_files(arguments: Sequence[str]) -> list[str]:
    """The source files among the flags."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [
        each for before, each in pairs if before not in _TAKES_A_VALUE and before != "-o" and _SOURCE.fullmatch(each)
    ]
