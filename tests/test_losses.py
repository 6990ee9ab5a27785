"""What the tokens show and the IR lacks is a gap, which names its cause and what would close it."""

import ctypes
import json

import pytest

import launchlint
from launchlint import cli, ir
from launchlint.languages.cxx.lowering.statements import Statements
from launchlint.languages.cxx.parsing import libclang

HEAD = """__global__ void k(int* p) {}
#define gpuWait cudaStreamSynchronize
#define FETCH(to, from) do { cudaMemcpyAsync(to, from, 4, cudaMemcpyDeviceToHost); puts(""); } while (0)
#define GO(p) k<<<4, 64>>>(p)
#define SETTLE cudaDeviceSynchronize()
#define TYPED(p) cudaLaunchKernel<void(int*)>(k, 4, 64, (void**)&p, 0, s)
"""
RACE = """int f(int* device, int n, cudaStream_t s) {{
  int* host;
  cudaMallocHost(&host, 4);
  cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, s);
{}
  return *host;
}}
"""


def function(body):
    return f"{HEAD}void f(int* p, cudaStream_t s) {{\n{body}\n}}\n"


@pytest.mark.parametrize(
    "statement",
    [
        "k<<<4, 64>>>(p);",
        "cudaMallocHost(&p, 4);",
        "::cudaStreamSynchronize(s);",
        "if (cudaEventQuery(0)) return;",
        "thrust::sort(thrust::cuda::par.on(s), p, p + 4);",
        "CHECK(gpuWait(s));",
        "FETCH(p, p);",
        "GO(p);",
        "cudaMallocHost<int>(&p, 4);",
        "TYPED(p);",
        "SETTLE;",
    ],
)
def test_a_loss_that_nothing_foresaw_is_a_gap(lint, monkeypatch, statement):
    assert lint(function(statement)).coverage.gaps == ()
    monkeypatch.setattr(Statements, "block", lambda self, cursor: ir.Block((), self._span(cursor)))
    assert [(gap.line, "could not be parsed" in gap.reason) for gap in lint(function(statement)).coverage.gaps] == [
        (8, True)
    ]


@pytest.mark.parametrize(
    "text",
    [
        'extern "C" cudaError_t cudaStreamSynchronize(cudaStream_t);\nvoid f() {}',
        "void f(Api api) { api.cudaDeviceSynchronize(); }",
        "#define TRACE(x)\nvoid f() { TRACE(cudaDeviceSynchronize()); }",
        "void f() {\n#ifdef DEBUG\ncudaDeviceSynchronize();\n#endif\n}",
        "using Status = decltype(cudaDeviceSynchronize());\nvoid f() {}",
        "void f() { struct Guard { ~Guard() { cudaDeviceSynchronize(); } } guard; }",
        "#ifdef DEBUG\n#define WAIT() cudaDeviceSynchronize()\n#else\n#define WAIT()\n#endif\nvoid f() { WAIT(); }",
    ],
    ids=["declaration", "method", "left-out", "inactive", "unevaluated", "local-class", "empty-arm"],
)
def test_what_is_no_call_in_this_build_is_no_gap(lint, text):
    assert lint(text).coverage.gaps == ()


def test_a_gap_quotes_clang_and_names_the_missing_header(project, capsys):
    project("a.cu", '#include <vector>\n#include "gen/sizes.h"\n' + function("k<<<4, 64 +>>>(p);"))
    cli.main(["check", "--format", "json"])
    [gap] = json.loads(capsys.readouterr().out)["coverage"]["gaps"]
    assert gap["reason"].endswith("(clang: expected expression)")
    assert gap["remedy"] == "`gen/sizes.h` could not be read: if it needs that, pass its folder with -I"
    cli.main(["check"])
    assert f"a.cu:10: {gap['reason']}; {gap['remedy']}\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("guard", "remedy"),
    [
        ("#if 0", "no build compiles it: it is under `#if 0`"),
        ("#if 1\n#else", "no build compiles it: it is under the `#else` of `#if 1`"),
        ("#define OLD 0\n#if OLD", "it is under `#if OLD`, and the code itself defines OLD"),
        ("#if defined(A) && B", "to check it, pass -DA -DB"),
        ("#if LEVEL > 2", "to check it, pass the flags that select `#if LEVEL > 2`"),
    ],
)
def test_inactive_code_names_what_would_reveal_it(lint, guard, remedy):
    gaps = lint(function(f"{guard}\nk<<<4, 64>>>(p);\nFETCH(p, p);\n#endif"), flags=["-UA"]).coverage.gaps
    assert [(gap.is_launch, gap.remedy) for gap in gaps] == [(True, remedy), (False, remedy)]


def test_a_launch_that_a_macro_leaves_out_names_the_macro(lint):
    [gap] = lint("#define ONLY_TESTS(...)\n" + function("ONLY_TESTS(k<<<4, 64>>>(p));")).coverage.gaps
    assert gap.reason == "the launch is in an argument that ONLY_TESTS leaves out"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("struct S { int e = cudaDeviceSynchronize(); };", "is in no function's body"),
        ("void f() { VERIFY(cudaDeviceSynchronize()) return; }", "is in an argument of VERIFY, which is not defined"),
    ],
)
def test_another_functions_error_is_not_given_as_the_cause(lint, text, reason):
    [gap] = lint("int broken() { return 1 +; }\n" + text).coverage.gaps
    assert gap.reason == f"the call to cudaDeviceSynchronize {reason}"


def test_a_lambda_outside_any_function_is_analysed(lint):
    report = lint(RACE.format("").replace("int f", "auto f = []").rstrip() + ";")
    assert ([each.rule for each in report.findings], report.coverage.gaps) == (["stale-host-read"], ())


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b" \n"])
def test_a_comment_whose_last_byte_is_a_backslash_takes_the_next_line_as_it_does_for_nvcc(lint, end):
    before, after = RACE.format("// 可能\0cudaStreamSynchronize(s);").encode("shift_jis").split(b"\0")
    report = lint(before + end + after)
    [gap] = report.coverage.gaps
    assert ([each.rule for each in report.findings], gap.line) == (["stale-host-read"], 6)
    assert "backslash" in gap.reason and "UTF-8" in gap.remedy
    report = lint((before + end + after).decode("shift_jis").encode())
    assert (report.findings, report.coverage.gaps) == ((), ())


@pytest.mark.parametrize(("last", "count"), [("cudaStreamSynchronize(s);", 0), ("n++;", 1)])
def test_a_long_chain_of_else_if_is_analysed(lint, last, count):
    chain = "".join(f"if (n == {i}) cudaStreamSynchronize(s); else " for i in range(100)) + last
    report = lint(RACE.format(chain))
    assert (len(report.findings), report.coverage.gaps) == (count, ())


def test_thousands_of_else_if_need_no_stack(lint):
    chain = "".join(f"if (*p == {i}) return; else " for i in range(3000))
    report = lint(function(chain + "k<<<4, 2048, 0, s>>>(p);"))
    assert [each.rule for each in report.findings] == ["invalid-launch-config"]


def test_an_expression_that_nests_too_deeply_is_a_gap_that_names_the_limit(lint):
    report = lint(function(f"*p = {' + '.join(['*p'] * 3000)};\nk<<<4, 2048, 0, s>>>(p);"))
    [gap] = report.coverage.gaps
    assert (len(report.findings), gap.reason) == (1, "an expression nests deeper than the limit of 1,000")


def test_a_libclang_that_is_too_old_is_named():
    class Sixteen(ctypes.CDLL):
        def __getitem__(self, name):
            if name == "clang_getCursorBinaryOperatorKind":
                raise AttributeError(name)
            return super().__getitem__(name)

    with pytest.raises(launchlint.UsageError, match=r"libclang at .* is too old.*install libclang==18"):
        libclang._load(Sixteen)


@pytest.mark.parametrize("test", ["", "!"])
def test_a_call_that_stores_its_result_may_return_either_status(lint, test):
    report = lint(RACE.format(f"void* p; if ({test}posix_memalign(&p, 64, n)) abort();"))
    assert [each.rule for each in report.findings] == ["stale-host-read"]


def test_code_after_a_call_that_never_returns_is_a_gap(lint):
    report = lint("void die() { abort(); }\n" + RACE.format("die(); cudaDeviceSynchronize();"))
    assert ["never to return" in each.reason for each in report.coverage.gaps] == [True]
