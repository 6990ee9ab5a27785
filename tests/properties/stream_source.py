"""Write generated programs as CUDA, many to a file, and share the findings out among them."""

import re
from bisect import bisect_right
from itertools import accumulate

from stream_programs import DEFAULT, DEVICE, HALF, Op

READ_RULES = ["stale-launch-config", "stale-host-read", "pageable-async-copy"]
RULES = [*READ_RULES, "async-buffer-reuse", "stream-mismatch"]
BYTES = f"{2 * HALF} * sizeof(int)"
PREAMBLE = """#include <cstdlib>
#include <cstring>
__global__ void idle() {}
__global__ void produce(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
__global__ void transform(int* out, const int* in) { int at = blockIdx.x * blockDim.x + threadIdx.x; out[at] = in[at]; }
"""
VARIABLES = {
    "blocking1": ("cudaStream_t", "cudaStream_t $; cudaStreamCreate(&$);"),
    "blocking2": ("cudaStream_t", "cudaStream_t $; cudaStreamCreateWithFlags(&$, cudaStreamDefault);"),
    "apart1": ("cudaStream_t", "cudaStream_t $; cudaStreamCreateWithFlags(&$, cudaStreamNonBlocking);"),
    "apart2": ("cudaStream_t", "cudaStream_t $; cudaStreamCreateWithPriority(&$, cudaStreamNonBlocking, -1);"),
    "event1": ("cudaEvent_t", "cudaEvent_t $; cudaEventCreate(&$);"),
    "event2": ("cudaEvent_t", "cudaEvent_t $; cudaEventCreateWithFlags(&$, cudaEventDisableTiming);"),
    "pinned": ("int*", f"int* $; cudaMallocHost(&$, {BYTES});"),
    "mapped": ("int*", f"int* $; cudaHostAlloc((void**)&$, {BYTES}, cudaHostAllocMapped);"),
    "registered": ("int*", f"int* $ = (int*)malloc({BYTES}); cudaHostRegister($, {BYTES}, cudaHostRegisterDefault);"),
    "managed": ("int*", f"int* $; cudaMallocManaged(&$, {BYTES});"),
    "heap": ("int*", f"int* $ = new int[{2 * HALF}];"),
    "stack": ("int*", f"int $[{2 * HALF}];"),
    "device1": ("int*", f"int* $; cudaMalloc(&$, {BYTES});"),
    "device2": ("int*", f"int* $; cudaMalloc((void**)&$, {BYTES});"),
    "seen": ("int*", f"int $[{2 * HALF}] = {{}};"),
    "flag1": ("bool", ""),
    "flag2": ("bool", ""),
}
"""The type of each as a parameter, and its declaration."""


def variables_in(text):
    return [name for name in VARIABLES if re.search(rf"\b{name}\b", text)]


def statement(step):
    def one_of(*ways):
        return ways[step.spelling % len(ways)]

    def address(part):
        return part and one_of(f"{part.buffer} + {part.start}", f"&{part.buffer}[{part.start}]")

    def side(part):
        return "Device" if part.buffer in DEVICE else "Host"

    stream, event, to, origin = step.stream, step.event, address(step.target), address(step.source)
    buffer, start, count = step.target or step.source or ("", 0, 0)
    size, each = f"{count} * sizeof(int)", f"for (int i = {start}; i < {start + count}; ++i)"
    last = "" if stream == DEFAULT and step.spelling % 2 else f", {stream}"
    match step.op:
        case Op.COPY | Op.COPY_ASYNC:
            kind = one_of(*[f"cudaMemcpy{side(step.source)}To{side(step.target)}"] * 2, "cudaMemcpyDefault")
            name, last = ("cudaMemcpy", "") if step.op is Op.COPY else ("cudaMemcpyAsync", last)
            text = f"{name}({to}, {origin}, {size}, {kind}{last});"
        case Op.FILL:
            text = f"cudaMemset({to}, 0, {size});"
        case Op.FILL_ASYNC:
            text = f"cudaMemsetAsync({to}, 0, {size}{last});"
        case Op.KERNEL:
            name, arguments = ("transform", f"{to}, {origin}") if origin else ("produce", to)
            text = f"{name}<<<{count // HALF}, {HALF}, 0{last}>>>({arguments});"
        case Op.SIZED_KERNEL:
            text = f"idle<<<{buffer}[{start}], {HALF}, 0{last}>>>();"
        case Op.READ if count == 1:
            text = one_of(f"*seen += {buffer}[{start}];", f"if (*({origin}) > 3) ++*seen;")
        case Op.READ:
            text = one_of(f"{each} *seen += {buffer}[i];", f"memcpy(seen, {origin}, {size});")
        case Op.WRITE if count == 1:
            text = f"{buffer}[{start}] = 7;"
        case Op.WRITE:
            text = one_of(f"{each} {buffer}[i] = 7;", f"memset({to}, 1, {size});")
        case Op.RECORD:
            text = f"cudaEventRecord({event}{last});"
        case Op.WAIT_EVENT:
            text = f"cudaStreamWaitEvent({stream}, {event}, 0);"
        case Op.SYNC_STREAM:
            text = f"cudaStreamSynchronize({stream});"
        case Op.SYNC_EVENT:
            text = f"cudaEventSynchronize({event});"
        case Op.SYNC_DEVICE:
            text = "cudaDeviceSynchronize();"
        case Op.POLL_STREAM | Op.POLL_EVENT:
            query = f"cudaStreamQuery({stream})" if step.op is Op.POLL_STREAM else f"cudaEventQuery({event})"
            text = f"while ({query} {one_of('== cudaErrorNotReady', '!= cudaSuccess')}) {{}}"
        case Op.QUERY_ONCE:
            text = one_of(f"cudaStreamQuery({stream});", f"cudaEventQuery({event});", "cudaGetLastError();")
    return f"if ({'' if step.guard[1] else '!'}{step.guard[0]}) {{ {text} }}" if step.guard else text


def function(program, name, body=None):
    """Step `i` is on line `i + 1`, counted from 0, unless `body` stands in for the steps."""
    statements = [statement(step) for step in program.steps]
    set_up = " ".join(VARIABLES[each][1].replace("$", each) for each in variables_in(" ".join([*statements, "seen"])))
    turns = program.turns if program.is_counted else "turns"
    loop = f" for (int turn = 0; turn < {turns}; ++turn)" * (turns != 1)
    head = f"int {name}(bool flag1, bool flag2, int turns) {{ {set_up}{loop} {{"
    return "\n".join([head, *(body or statements), "} return *seen; }\n"])


def findings_of(lint, texts, **options):
    """For each text, its findings with their lines counted from its own start."""
    starts = list(accumulate((text.count("\n") for text in [PREAMBLE, *texts]), initial=1))[1:]
    report = lint("".join([PREAMBLE, *texts]).encode(), select=RULES, **options)
    assert not report.coverage.gaps
    shares = [[] for _ in texts]
    for finding in report.findings:
        assert finding.line >= starts[0], finding
        if "is given no stream" in finding.message:
            continue  # That is about a function's own parameters, and claims no race.
        index = bisect_right(starts, finding.line) - 1
        shares[index].append((finding.line - starts[index], finding))
    return shares
