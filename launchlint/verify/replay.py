"""Run an experiment's kernels with NVRTC and the driver API, on a machine with no nvcc.

This is a program of its own, so that a fault costs one finding. It reports in the same lines as `trial.cuh`.
"""

from __future__ import annotations

import ctypes
import json
import os
import pickle
import random
import struct
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from launchlint.ir import Kind, Type
from launchlint.verify.code import renamed
from launchlint.verify.experiment import Experiment, KernelCall, Replay, harness
from launchlint.verify.inputs import Input, Inputs, Role
from launchlint.verify.kernels import blocks_for
from launchlint.verify.remedies import Method, Remedy
from launchlint.verify.toolchain import bindings, checked, find_device, first_error
from launchlint.verify.verdicts import interval

_FIXED_WIDTH = "".join(
    f"typedef signed {name} int{bits}_t; typedef unsigned {name} uint{bits}_t;\n"
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64))
)
_WRITTEN_GRID = "&launchlint::written_grid"
_FEWEST_ROUNDS, _MOST_ROUNDS, _PATIENCE_SECONDS, _SETTLED = 7, 401, 3, 0.02
_MOST_TURNS = 2000
_PATTERN = 65521
"""A prime, so that a buffer's contents do not repeat with a power of two."""


def compile_kernels(replay: Replay, names: Iterable[str], architecture: str) -> tuple[bytes, dict[str, bytes]]:
    """The machine code, and the symbol of each name."""
    nvrtc, listed = bindings("nvrtc"), list(dict.fromkeys(names))
    source = _FIXED_WIDTH + harness("device.cuh").replace("#pragma once", "") + replay.source
    program = checked(nvrtc.nvrtcCreateProgram(source.encode(errors="replace"), b"kernels.cu", 0, [], []))
    for name in listed:
        checked(nvrtc.nvrtcAddNameExpression(program, name.encode()))
    options = [each.encode() for each in (f"-arch={architecture}", "-std=c++17", "-default-device", *replay.options)]
    if nvrtc.nvrtcCompileProgram(program, len(options), options)[0].value:
        log = bytes(checked(nvrtc.nvrtcGetProgramLogSize(program)))
        nvrtc.nvrtcGetProgramLog(program, log)
        raise RuntimeError(f"NVRTC could not compile it: {first_error(log.decode(errors='replace'))}")
    image = bytes(checked(nvrtc.nvrtcGetCUBINSize(program)))
    checked(nvrtc.nvrtcGetCUBIN(program, image))
    return image, {name: checked(nvrtc.nvrtcGetLoweredName(program, name.encode())) for name in listed}


def _format(type: Type | None) -> str:
    codes = {Kind.INTEGER: {1: "b", 2: "h", 4: "i", 8: "q"}, Kind.REAL: {4: "f", 8: "d"}}
    if type and (code := codes.get(type.kind, {}).get(type.size or 0)):
        return code
    raise RuntimeError("without nvcc, only numbers and arrays of numbers can be made up")


class _Trial:
    def __init__(self, replay: Replay, inputs: Inputs, remedies: Sequence[Remedy]) -> None:
        self._cu, self._device = bindings("driver"), find_device()
        self._replay, self._inputs, self.turns = replay, inputs, min(replay.turns, _MOST_TURNS)
        cu = self._cu
        checked(cu.cuCtxSetCurrent(checked(cu.cuDevicePrimaryCtxRetain(checked(cu.cuDeviceGet(0))))))
        renames = [{}, *(dict(each.renames) for each in remedies)]
        names = [renamed(call.kernel, each) for call in replay.calls for each in renames]
        image, self._symbols = compile_kernels(replay, [*names, _WRITTEN_GRID], self._device.architecture)
        self._module, self._stream = checked(cu.cuModuleLoadData(image)), checked(cu.cuStreamCreate(0))
        self._buffers: list[tuple[Any, Any, int]] = []
        self._arguments = {
            each.name: ctypes.create_string_buffer(self._made(each)) for each in inputs.items if each.spelling
        }

    def _made(self, item: Input) -> bytes:
        if item.role is not Role.BUFFER:
            code = _format(item.type)
            return struct.pack(code, item.value if code in "fd" else int(item.value))
        code, chance = _format(item.type.element), random.Random(len(self._buffers))
        values = [0.5 + chance.random() if code in "fd" else chance.randrange(16) for _ in range(_PATTERN)]
        size = self._inputs.elements * struct.calcsize(code)
        contents = struct.pack(f"{_PATTERN}{code}", *values) * (self._inputs.elements // _PATTERN + 1)
        live, saved = (checked(self._cu.cuMemAlloc(size)) for _ in range(2))
        checked(self._cu.cuMemcpyHtoD(saved, contents, size))
        self._buffers.append((live, saved, size))
        return struct.pack("Q", int(live))

    def _launcher(self, call: KernelCall, remedy: Remedy | None) -> Callable[[], object]:
        cu, grid, block = self._cu, blocks_for(call, self._inputs), call.block
        match remedy and remedy.method:
            case Method.FULL_GRID:
                grid, block = (8 * self._device.multiprocessors, 1, 1), (256, 1, 1)
            case Method.ONE_BLOCK:
                grid, block = (1, 1, 1), (1024, 1, 1)
            case Method.WHOLE_WARPS:
                threads = -(-block[0] // 32) * 32
                grid, block = (-(-grid[0] * block[0] // threads), grid[1], grid[2]), (threads, block[1], block[2])
            case Method.PACKED_BLOCKS:
                address, size = checked(cu.cuModuleGetGlobal(self._module, self._symbols[_WRITTEN_GRID]))
                checked(cu.cuMemcpyHtoD(address, struct.pack("3I", *grid), size))
                grid, block = (-(-grid[0] * grid[1] * grid[2] // 256), 1, 1), (256, 1, 1)
        symbol = self._symbols[renamed(call.kernel, dict(remedy.renames if remedy else ()))]
        kernel = checked(cu.cuModuleGetFunction(self._module, symbol))
        addresses = (ctypes.c_void_p * len(call.arguments))(
            *(ctypes.addressof(self._arguments[it]) for it in call.arguments)
        )
        fixed = (kernel, *grid, *block, call.shared, self._stream)
        return lambda: checked(cu.cuLaunchKernel(*fixed, ctypes.addressof(addresses), 0))

    def version(self, remedy: Remedy | None) -> tuple[Callable[[], object], float]:
        """What queues one run, and the microseconds that it took to build."""
        cu, launches = self._cu, [self._launcher(call, remedy) for call in self._replay.calls] * self.turns

        def queue() -> None:
            for launch in launches:
                launch()

        if remedy is None or remedy.method is not Method.GRAPH:
            return queue, 0
        start = time.perf_counter()
        checked(cu.cuStreamBeginCapture(self._stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
        queue()
        graph = checked(cu.cuGraphInstantiate(checked(cu.cuStreamEndCapture(self._stream)), 0))
        return lambda: checked(cu.cuGraphLaunch(graph, self._stream)), (time.perf_counter() - start) * 1e6

    def time(self, queue: Callable[[], object]) -> float:
        for live, saved, size in self._buffers:
            checked(self._cu.cuMemcpyDtoD(live, saved, size))
        checked(self._cu.cuCtxSynchronize())
        start = time.perf_counter()
        queue()
        checked(self._cu.cuCtxSynchronize())
        return (time.perf_counter() - start) * 1e6

    def output(self, queue: Callable[[], object]) -> list[bytearray]:
        self.time(queue)
        copies = [bytearray(size) for _, _, size in self._buffers]
        for copy, (live, _, size) in zip(copies, self._buffers, strict=True):
            checked(self._cu.cuMemcpyDtoH(copy, live, size))
        return copies


def _is_settled(samples: Sequence[float]) -> bool:
    low, high = interval(samples, [1.0] * len(samples))
    return high - low <= _SETTLED * median(samples)


def _compare(experiment: Experiment, report: Callable[..., None]) -> None:
    assert experiment.replay is not None
    inputs = experiment.inputs.with_settings(
        {it: float(os.environ[f"LAUNCHLINT_{it}"]) for it in experiment.inputs.settings}
    )
    remedies = experiment.remedies[: int(os.environ["LAUNCHLINT_REMEDIES"])]
    trial = _Trial(experiment.replay, inputs, remedies)
    report("reached")
    report("assumed", text="the launches were made from Python, which adds to the cost of each")
    queues, builds, faults = [trial.version(None)[0]], [0.0], [""]
    untouched, expected = trial.output(lambda: None), trial.output(queues[0])
    report("ran", turns=trial.turns, instantiations=0)
    for number, remedy in enumerate(remedies, 1):
        report("trying", version=number, name=remedy.name)
        queue, build_us = trial.version(remedy)
        queues.append(queue)
        builds.append(build_us)
        if remedy.method is Method.DEPENDENT_LAUNCH:
            faults.append("needs nvcc")
        elif expected == untouched:
            faults.append("cannot be compared, since the code changes no memory on this input")
        else:
            faults.append("" if all(trial.output(queue) == expected for _ in range(2)) else "gave a different output")
    samples: dict[int, list[float]] = {number: [] for number, fault in enumerate(faults) if not fault}
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for rounds in range(1, _MOST_ROUNDS + 1):
        for number in sorted(samples, reverse=rounds % 2 == 0):
            samples[number].append(trial.time(queues[number]))
        is_settled = rounds % 50 == 0 and all(map(_is_settled, samples.values()))
        if is_settled or (rounds >= _FEWEST_ROUNDS and time.monotonic() > deadline):
            break
    for number, name in enumerate(["as written", *(each.name for each in remedies)]):
        report("version", name=name, fault=faults[number], build_us=round(builds[number], 1))
        for sample in samples.get(number, ()):
            report("sample", us=sample)
    report("done")


def main() -> None:
    with open(os.environ["LAUNCHLINT_REPORT"], "w") as file:

        def report(event: str, **fields: object) -> None:
            print(json.dumps({"event": event, **fields}), file=file, flush=True)

        try:
            _compare(pickle.loads(Path(sys.argv[1]).read_bytes()), report)
        except RuntimeError as error:
            report("failed", text=str(error))


if __name__ == "__main__":
    main()
