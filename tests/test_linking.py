"""A body in another file is linked by what clang says is declared, however the two files spell it."""

# ruff: noqa: E501

import pytest

import launchlint
from launchlint.languages.cxx import linking
from launchlint.workspace import reading

COPY = "cudaMemcpyAsync(to, from, 4, cudaMemcpyDeviceToHost, 0);"
WAIT = "cudaDeviceSynchronize();"
PARAMETERS = "int* to, const int* from"


@pytest.fixture
def report(project):
    """The call either leaves a copy to `h` queued, or the read of `h` after it is not reported."""
    project(".git/HEAD", "")

    def run(header, call, files):
        for name, text in {"include/api.h": header, **files}.items():
            project(name, text.replace("COPY", COPY).replace("WAIT", WAIT).replace("ARGS", PARAMETERS))
        caller = f'#include "api.h"\nint f(const int* d) {{ int* h; cudaMallocHost(&h, 4); {call} return *h; }}'
        report = launchlint.check(project("app/main.cu", caller), select=["stale-host-read"])
        assert not report.failures
        return report

    return run


@pytest.mark.parametrize(
    ("header", "call", "definition"),
    [
        ("namespace a::b { void get(ARGS); }", "a::b::get(h, d);", "namespace a { void b::get(ARGS) { COPY } }"),
        ("namespace a { struct S { void get(ARGS); }; }", "a::S().get(h, d);", "using namespace a; void S::get(ARGS) { COPY }"),
        ("namespace a { void get(ARGS); } using a::get;", "get(h, d);", "void a::get(ARGS) { COPY }"),
        ("namespace a { inline namespace v1 { void get(ARGS); } }", "a::get(h, d);", "void a::get(ARGS) { COPY }"),
        ("#define NS a\nnamespace NS { void get(ARGS); }", "a::get(h, d);", "namespace NS { void get(ARGS) { COPY } }"),
        ("#define OPEN namespace a {\nOPEN void get(ARGS); }", "a::get(h, d);", "OPEN void get(ARGS) { COPY } }"),
        ("void get(ARGS); void get(float*, float*);", "get(h, d);", "void get(float*, float*) { WAIT } void get(ARGS) { COPY }"),
        ("typedef int* P; void get(P, const int*);", "get(h, d);", "auto get(int* const to, int const* from) -> void { COPY }"),
        ("#define API(type) type\nAPI(void) get(ARGS);", "get(h, d);", "API(void) get(ARGS) { COPY }"),
        ("template <class T> void get(T*, const T*);", "get(h, d);", "template <class U> void get(U* to, const U* from) { COPY }\ntemplate void get(int*, const int*);"),
        ("template <class T> struct S { void get(ARGS); };", "S<char>().get(h, d);", "template <class T> void S<T>::get(ARGS) { COPY }\ntemplate struct S<char>;"),
        ("struct S { void operator()(ARGS) const; };", "S s; s(h, d);", "void S::operator()(ARGS) const { COPY }"),
        ("struct S { int* p; }; void operator<<(S, const int*);", "S{h} << d;", "void operator<<(S s, const int* from) { int* to = s.p; COPY }"),
        ("struct S { S(ARGS); int a, b; };", "S s(h, d);", "S::S(ARGS) : a{1}, b(2) { COPY }"),
        ("namespace a { typedef void V; } void get(ARGS);", "get(h, d);", "auto get(ARGS) -> a::V { COPY }"),
        ("struct S { static void get(ARGS); };", "S::get(h, d);", "void S::get(ARGS) { COPY }"),
        ("struct S { friend void get(S, ARGS); };", "get(S(), h, d);", "void get(S, ARGS) { COPY }"),
    ],
)  # fmt: skip
def test_spellings(report, header, call, definition):
    [finding] = report(header, call, {"far/impl.cu": f'#include "api.h"\n{definition}'}).findings
    assert finding.severity == "error" and "far/impl.cu" in {step.path for step in finding.trace}


@pytest.mark.parametrize("name", ["far/impl.c", "far/impl.CPP", "far/impl.c++"])
def test_a_c_function_needs_no_header(report, name):
    header = 'namespace a { extern "C" void get(ARGS); }'
    assert report(header, "a::get(h, d);", {name: "void get(ARGS) { COPY }"}).findings


def test_overloads_in_two_files(report):
    header = "struct A {}; struct B {}; void get(A, ARGS); void get(B, ARGS);"
    files = {
        "include/api.cu": '#include "api.h"\nvoid get(A, ARGS) { COPY WAIT }',
        "far/other.cu": '#include "api.h"\nvoid get(B, ARGS) { COPY }',
    }
    assert report(header, "get(B(), h, d);", files).findings
    assert not report(header, "get(A(), h, d);", files).findings


@pytest.mark.parametrize(
    "definition",
    [
        "namespace other { void get(A, ARGS) { COPY } }",
        "void get(B, ARGS) { COPY }",
        "struct C { void get(A, ARGS) { COPY } };",
    ],
)
def test_a_namesake_is_not_linked(report, definition):
    header = "struct A {}; struct B {}; void get(A, ARGS);"
    files = {"include/api.cu": f'#include "api.h"\n{definition}'}
    assert not report(header, "get(A(), h, d);", files).findings


def test_a_template_does_not_stand_in_for_its_specialization(report):
    header = "template <class T> void get(T*, const T*); template <> void get(ARGS);"
    definition = "template <class T> void get(T* to, const T* from) { COPY } template <> void get(ARGS) { COPY WAIT }"
    assert not report(header, "get(h, d);", {"far/impl.cu": f'#include "api.h"\n{definition}'}).findings


def test_a_definition_in_a_header_that_only_another_file_includes(report):
    files = {
        "far/impl.cuh": "template <class T> void S<T>::get(ARGS) { COPY }",
        "far/int.cu": '#include "api.h"\n#include "impl.cuh"\ntemplate struct S<int>;',
    }
    assert report("template <class T> struct S { void get(ARGS); };", "S<int>().get(h, d);", files).findings


def test_a_link_to_the_file_is_no_second_definition(report, project):
    project("far/impl.cu", "").with_name("same.cu").symlink_to("impl.cu")
    assert report("void get(ARGS);", "get(h, d);", {"far/impl.cu": "void get(ARGS) { COPY }"}).findings


@pytest.mark.parametrize(
    ("module", "bound", "said"),
    [(linking, "MOST_FILES", "the limit is 0 other files"), (reading, "LARGEST_FILE", "larger than the limit")],
)
def test_each_bound_is_named(report, monkeypatch, module, bound, said):
    monkeypatch.setattr(module, bound, 0 if module is linking else 1000)
    found = report("void get(ARGS);", "get(h, d);", {"far/impl.cu": "void get(ARGS) { COPY }" + " " * 1000})
    assert not found.findings
    assert any(said in gap.reason and "far/impl.cu" in gap.reason for gap in found.coverage.gaps)


def test_a_function_that_the_compiler_declares_is_in_no_file(report):
    files = {
        "far/impl.cu": "struct A {}; struct B {}; void operator+(A, B) { int *h, *d; cudaMallocHost(&h, 4); COPY }"
    }
    call = "void* p = ::operator new(4); cudaMemcpyAsync(h, d, 4, cudaMemcpyDeviceToHost); ::operator delete(p);"
    assert report("", call, files).findings
