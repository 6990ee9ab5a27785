"""A function is evaluated once, and what its summary says holds at each of its calls."""

import pytest

import launchlint
from launchlint import lint as linting
from launchlint.effects.values import scalars
from launchlint.languages.evaluation.library import Library

KERNEL = "__global__ void k(int* p) { p[threadIdx.x] = 1; }\n"
PINNED = "int* h; cudaMallocHost(&h, 4);"
DOWN = "cudaMemcpyAsync(h, dev, 4, cudaMemcpyDeviceToHost, s);"


def levels(report):
    return [(each.rule, str(each.severity)) for each in report.findings]


def test_a_function_is_evaluated_once_however_many_routes_lead_to_it(lint, monkeypatch):
    seen, analyse = [], linting.analyse
    monkeypatch.setattr(linting, "analyse", lambda *given: seen.append(analyse(*given)) or seen[-1])
    layers = "".join(f"void f{i + 1}(int* p, int n) {{ f{i}(p, n); f{i}(p, n + {1 << i}); }}\n" for i in range(6))
    source = KERNEL + "void f0(int* p, int n) { k<<<8, n>>>(p); }\n" + layers + "void top(int* p) { f6(p, 1024); }"
    assert levels(lint(source, select=["invalid-launch-config"])) == [("invalid-launch-config", "error")]
    assert list(seen[0].evaluations.values()) == [1] * 8


@pytest.mark.parametrize(
    ("helpers", "body", "threads"),
    [
        ("int twice(int n) { return 2 * n; }", "int n = twice(twice(512));", "2,048"),
        ("template <int N> int plus(int n) { return n + N; }", "int n = plus<1000>(plus<24>(1));", "1,025"),
        ("void set(int* to, int n) { to[1] = n; }", "int a[3] = {1, 1, 1}; set(a + 1, 2000); int n = a[2];", "2,000"),
        ("void set(int& a, int& b) { a = 1; b = 2000; }", "int m, n; set(m, n);", "2,000"),
        (
            "struct S { int a, b; }; void set(S* s, int* b) { *b = 2000; s->a = 1; }",
            "S s = {0, 0}; set(&s, &s.b); int n = s.b;",
            "2,000",
        ),
        ("int next() { static int n = 1023; return ++n; }", "next(); int n = next();", "1,025"),
        ("int pick(bool big) { if (big) return 2000; return 1; }", "int n = pick(false) + pick(true);", "2,001"),
        ("int big() { return 2000; } int via(int (*f)()) { return f(); }", "int n = via(big);", "2,000"),
    ],
)
def test_a_callees_result_and_writes_reach_its_caller(lint, helpers, body, threads):
    [finding] = lint(f"{KERNEL}{helpers}\nvoid f(int* p) {{ {body} k<<<8, n>>>(p); }}").findings
    assert finding.rule == "invalid-launch-config" and f"is {threads}," in finding.message


@pytest.mark.parametrize(
    ("helpers", "body"),
    [
        ("void get(int*); void wrap(int* p) { get(p); }", "int n = 0; wrap(&n);"),
        ("void get(int*); int wrap(int* p) { get(p); return *p; }", "int m = 0, n = wrap(&m);"),
        ("struct S { int n; void load(); void wrap() { load(); } };", "S s = {0}; s.wrap(); int n = s.n;"),
        ("int g; void parse(); int wrap() { parse(); return g; }", "g = 0; int n = wrap();"),
        ("void run(int* h) { k<<<8, 64>>>(h); cudaDeviceSynchronize(); }", f"{PINNED} *h = 0; run(h); int n = *h;"),
        ("struct S { int n; }; void load(S*); S* get();", "S* s = get(); if (s->n) return; load(s); int n = s->n;"),
    ],
)
def test_what_a_callee_may_have_changed_is_not_known(lint, helpers, body):
    assert levels(lint(f"{KERNEL}{helpers}\nvoid f(int* p) {{ {body} k<<<n, 64>>>(p); }}")) == []


def test_each_call_makes_a_buffer_and_a_stream_of_its_own(lint):
    source = f"""
        int* buffer() {{ {PINNED} return h; }}
        cudaStream_t stream() {{ cudaStream_t s; cudaStreamCreate(&s); return s; }}
        int f(int* dev) {{
          int *h = buffer(), *other = buffer();
          cudaStream_t s = stream(), t = stream();
          {DOWN}
          int early = *other;
          cudaStreamSynchronize(t);
          return early + *h;
        }}"""
    assert [each.line for each in lint(source).findings] == [9]


def test_a_large_reader_is_read_once_work_is_in_flight(lint):
    source = f"""
        int total(const int* v, int n) {{ int sum = 0; for (int i = 0; i < n; ++i) sum += v[i]; return sum; }}
        int report(const int* v) {{ cudaGetLastError(); return total(v, 1); }}
        int f(int* dev, cudaStream_t s) {{ {PINNED} {DOWN} return report(h); }}"""
    assert levels(lint(source)) == [("stale-host-read", "error")]


class TestUnknownCalls:
    def across(self, lint, statement):
        head = '#include "absent.h"\nstruct Owner { cudaStream_t s; Logger log; int n; }; void declared();\n'
        body = f"cudaStream_t s = owner.s; {PINNED} {DOWN} {statement}; return *h;"
        return lint(f"{head}int f(int* dev, Owner& owner, cudaEvent_t e) {{ {body} }}")

    @pytest.mark.parametrize(
        ("statement", "callee"),
        [("tick()", "tick"), ('stats::add("n", owner.n)', "stats::add"), ("owner.log.info(1)", "Logger::info")],
    )
    def test_one_with_no_way_to_wait_gives_a_warning_that_names_it(self, lint, statement, callee):
        report = self.across(lint, statement)
        assert levels(report) == [("stale-host-read", "warning")] and report.coverage.gaps == ()
        assert f"`{callee}`" in report.findings[0].message and "[[call]]" in report.findings[0].help

    @pytest.mark.parametrize(
        "statement", ["g(s)", "g(e)", "g(h)", "g(owner)", "g(&owner)", "g([] {})", "declared()", "cublasOddity()"]
    )
    def test_one_with_a_way_to_wait_gives_a_gap_that_names_it(self, lint, statement):
        report = self.across(lint, statement)
        assert levels(report) == [] and [each.callee for each in report.coverage.gaps] == [statement.split("(")[0]]

    def test_a_real_wait_after_it_leaves_neither(self, lint):
        report = self.across(lint, "g(s); cudaStreamSynchronize(s)")
        assert levels(report) == [] and report.coverage.gaps == ()


class TestMethods:
    def check(self, lint, more="", stage="*h = value;", stream="s", rest=""):
        source = f"""
            class Uploader {{
             public:
              Uploader() {{ cudaStreamCreate(&s); cudaMallocHost(&h, 4); }}
              void stage(int value) {{ {stage} }}
              void send() {{ cudaMemcpyAsync(dev, h, 4, cudaMemcpyHostToDevice, {stream}); is_busy = true; }}
              {more}
             private:
              void poke() {{ *h = 0; }}
              int *h, *dev;
              bool is_busy;
              cudaStream_t s;
            }};
            {rest}"""
        return [str(each.severity) for each in lint(source).findings]

    def test_a_caller_with_no_way_to_wait_makes_it_a_warning(self, lint):
        assert self.check(lint) == self.check(lint, "~Uploader() { cudaStreamSynchronize(s); }") == ["warning"]

    @pytest.mark.parametrize(
        "change",
        [
            {"more": "void wait() { cudaStreamSynchronize(s); }"},
            {"more": "cudaStream_t stream() const { return s; }"},
            {"stream": "0"},
        ],
    )
    def test_a_way_to_wait_makes_it_a_note(self, lint, change):
        assert self.check(lint, **change) == ["note"]

    @pytest.mark.parametrize("wait", ["cudaStreamSynchronize(s);", "if (is_busy) cudaStreamSynchronize(s);"])
    def test_a_wait_on_every_path_keeps_it_quiet(self, lint, wait):
        assert self.check(lint, stage=f"{wait} *h = value;") == []

    def test_a_caller_that_shows_the_order_makes_it_one_error(self, lint):
        assert self.check(lint, rest="void f(Uploader& u) { u.send(); u.stage(1); }") == ["error"]


def test_one_wrapper_class_holds_several_kinds_of_memory(lint):
    source = """
        struct Array {
          void make(bool is_pinned) { if (is_pinned) cudaMallocHost(&p, 4); else p = (int*)malloc(4); }
          int* p;
        };
        struct Model { Array fast, slow; void set_up() { fast.make(true); slow.make(false); } };
        int f(Model& m, int* dev) { cudaMemcpyAsync(m.fast.p, dev, 4, cudaMemcpyDeviceToHost); return *m.fast.p; }
        int g(Model& m, int* dev) { cudaMemcpyAsync(m.slow.p, dev, 4, cudaMemcpyDeviceToHost); return *m.slow.p; }"""
    assert levels(lint(source)) == [("stale-host-read", "error"), ("pageable-async-copy", "warning")]


def test_a_commit_that_only_empties_a_waiting_function_is_stopped(project):
    project(".git/HEAD", "")
    project("wait.h", "void settle(cudaStream_t s);")
    project(
        "main.cu", f'#include "wait.h"\nint f(int* dev, cudaStream_t s) {{ {PINNED} {DOWN} settle(s); return *h; }}'
    )
    project("wait.cu", '#include "wait.h"\nvoid settle(cudaStream_t s) { cudaStreamSynchronize(s); }')
    assert launchlint.check("wait.cu").findings == ()
    project("wait.cu", '#include "wait.h"\nvoid settle(cudaStream_t s) {}')
    [finding] = launchlint.check("wait.cu").findings
    assert (finding.path, finding.severity) == ("main.cu", "error")


def test_memory_of_one_of_several_kinds_gives_no_error(lint):
    report = lint("""
        int fetch(int* d, int kind, cudaStream_t s) {
          int* h;
          if (kind == 0) cudaMallocManaged(&h, 4);
          else if (kind == 1) h = (int*)malloc(4);
          else cudaMallocHost(&h, 4);
          cudaMemcpyAsync(h, d, 4, cudaMemcpyDeviceToHost, s);
          return *h;
        }
    """)
    assert [(each.rule, each.severity) for each in report.findings] == [("stale-host-read", "warning")]


@pytest.fixture
def written(lint, monkeypatch):
    """How many numbers and pointers each function's summary leaves to its callers."""
    counts, evaluate = {}, Library._evaluate

    def counting(library, variant):
        entry = evaluate(library, variant)
        counts[variant.function.name] = sum(len(list(scalars(it))) for it in entry.summary.writes.values())
        return entry

    monkeypatch.setattr(Library, "_evaluate", counting)
    return counts


def dispatcher(setup, case):
    cases = "".join(f"case {i}: {case} k<<<8, 64>>>(p); break;\n" for i in range(30))
    return f"{KERNEL}{setup}\nvoid dispatch(int op, Card* cards, int* p) {{ switch (op) {{ {cases} }} }}"


@pytest.mark.parametrize(
    "setup",
    [
        "void use(Card* cards, int* p) { cards[pick()].next->size = 1; k<<<8, 64>>>(p); }",
        "void use(Card* cards, int* p) { cards[pick()].size = 1; k<<<8, 64>>>(p); }",
    ],
)
def test_a_summary_does_not_grow_by_what_no_caller_can_read(lint, written, setup):
    lint(dispatcher("struct Card { int size; Card* next; }; int pick();\n" + setup, "use(cards, p);"))
    assert written["dispatch"] <= 8


def test_a_static_table_is_not_copied_into_callers_and_reads_the_same_each_time(lint, written):
    table = f"""
        struct Table {{ int is_async[40]; }}; int ask(int);
        const Table& table() {{ static Table made = {{{{{", ".join(f"ask({i})" for i in range(40))}}}}}; return made; }}
        int f(int* dev, cudaStream_t s) {{
          {PINNED}
          if (table().is_async[3]) {DOWN}
          if (table().is_async[WHICH]) cudaStreamSynchronize(s);
          return *h;
        }}"""
    assert levels(lint(table.replace("WHICH", "3"))) == []
    assert written["table"] <= 2
    assert [rule for rule, _ in levels(lint(table.replace("WHICH", "4")))] == ["stale-host-read"]


def test_a_kernel_that_may_start_early_is_read_only_up_to_its_wait(lint, monkeypatch):
    seen, analyse = [], linting.analyse
    monkeypatch.setattr(linting, "analyse", lambda *given: seen.append(analyse(*given)) or seen[-1])
    report = lint(f"""{KERNEL}
        __device__ int before(const int* in) {{ return in[threadIdx.x]; }}
        __device__ void after(int* out, int x) {{ out[threadIdx.x] = x; }}
        __global__ void next(int* out, const int* in) {{
          int x = before(in);
          cudaGridDependencySynchronize();
          after(out, x);
        }}
        void f(int* a, int* b, cudaStream_t s) {{
          cudaLaunchAttribute early;
          early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
          early.val.programmaticStreamSerializationAllowed = 1;
          cudaLaunchConfig_t config = {{64, 256, 0, s, &early, 1}};
          k<<<64, 256, 0, s>>>(a);
          cudaLaunchKernelEx(&config, next, b, a);
        }}""")
    assert [each.rule for each in report.findings] == ["pdl-misuse"]
    evaluated = {key.partition("@")[0] for key in seen[0].evaluations}
    assert "before" in evaluated and "after" not in evaluated
