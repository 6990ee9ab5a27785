"""Ways to write a generated program differently with the same meaning. Each takes it, a name for it, and a chance."""

import re

from stream_source import VARIABLES, function, statement, variables_in


def renamed(program, name, chance):
    """The new names are those of other things, so a rule that trusted a name would be misled."""
    misleading = [*VARIABLES, "stream", "sync", "d_out", "h_out", "done", "default_stream"]
    names = dict(zip(VARIABLES, chance.sample(misleading, len(VARIABLES)), strict=True))
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), function(program, name))


def scattered(text, chance):
    def scatter(line):
        return re.sub(r"[(,;{]", lambda mark: mark[0] + chance.choice(["", "\n", "\t", " /* <<<; */ "]), line)

    return "".join((line if line.startswith("#") else scatter(line)) + "\n" for line in text.splitlines())


def reformatted(program, name, chance):
    text = function(program, name)
    return chance.choice([scattered(text, chance), text.replace("\n", " ") + "\n"])


def with_error_checks(program, name, chance):
    check = chance.choice(
        [
            f"#define {name}_check(call) do {{ cudaError_t e = (call); if (e != cudaSuccess) exit(1); }} while (0)",
            f"#define {name}_check(call) if (cudaError_t e = (call)) return e",
            f"void {name}_check(cudaError_t e) {{ if (e) throw cudaGetErrorString(e); }}",
        ]
    )
    calls = re.compile(r"\b(cuda(?!StreamQuery|EventQuery)\w+\([^;]*\));")
    return f"{check}\n" + calls.sub(rf"{name}_check(\1);", function(program, name))


def with_variables_gathered(program, name, chance):
    """Streams, events and pointers become the items of arrays, or the members of one object."""
    gathered = [each for each, (type, declaration) in VARIABLES.items() if declaration.startswith(f"{type} $")]
    if chance.random() < 0.5:
        declaration = f"struct {{ {'; '.join(_declared(gathered))}; }} all;"
        places = {each: f"all.{each}" for each in gathered}
    else:
        arrays = {"cudaStream_t": "streams", "cudaEvent_t": "events", "int*": "buffers"}
        declaration = " ".join(f"{type} {array}[{len(gathered)}];" for type, array in arrays.items())
        places = {each: f"{arrays[VARIABLES[each][0]]}[{i}]" for i, each in enumerate(gathered)}
    text = function(program, name).replace("{", "{ @", 1)
    for each, place in places.items():
        text = re.sub(rf"({re.escape(VARIABLES[each][0])} )?\b{each}\b", place, text)
    return text.replace("@", declaration)


def _moved(helper):
    """Cut the steps into runs, and have `helper` turn most runs into a definition and a call."""

    def rewrite(program, name, chance):
        rest, definitions, body = [statement(step) for step in program.steps], [], []
        while rest:
            length = chance.choice([1, 1, 2, 3, 6])
            code, rest = " ".join(rest[:length]), rest[length:]
            if not body or chance.random() < 0.7:
                definition, code = helper(f"{name}_{len(body)}", code, variables_in(code), chance)
                definitions.append(definition + "\n")
            body.append(code)
        return "".join(definitions) + function(program, name, body)

    rewrite.__name__ = helper.__name__
    return rewrite


def _declared(names):
    return [f"{VARIABLES[each][0]} {each}" for each in names]


@_moved
def in_functions(name, code, used, chance):
    head, call = f"{chance.choice(['', 'static ', 'inline '])}void {name}", f"{name}({', '.join(used)});"
    return f"{head}({', '.join(_declared(used))}) {{ {code} }}", call


@_moved
def in_methods(name, code, used, chance):
    members = "".join(f"{each}; " for each in _declared(used))
    assignments = "".join(f"it.{each} = {each}; " for each in used)
    constructor = f"{name}({', '.join(_declared(used))}) {':' * bool(used)} {', '.join(f'{x}({x})' for x in used)} {{}}"
    return chance.choice(
        [
            (f"struct {name} {{ {members}void run() {{ {code} }} }};", f"{name}{{{', '.join(used)}}}.run();"),
            (
                f"struct {name} {{ {members}void run(); }}; void {name}::run() {{ {code} }}",
                f"{{ {name} it; {assignments}it.run(); }}",
            ),
            (
                f"class {name} {{ {members}public: {constructor} void operator()() const {{ {code} }} }};",
                f"{{ {name} it{{{', '.join(used)}}}; it(); }}",
            ),
        ]
    )


@_moved
def in_lambdas(name, code, used, chance):
    parameters = ", ".join(chance.choice([_declared(used), [f"auto {each}" for each in used]]))
    return "", chance.choice(
        [
            f"[&] {{ {code} }}();",
            f"auto {name} = [&]() {{ {code} }}; {name}();",
            f"auto {name} = []({parameters}) {{ {code} }}; {name}({', '.join(used)});",
        ]
    )


@_moved
def in_templates(name, code, used, chance):
    types = ["int N", *(f"class T{each}" for each in used)]
    parameters = [f"T{each}{chance.choice(['', ' const&'])} {each}" for each in used]
    # An array that is passed by `const&` would have constant items.
    arguments = [f"{each} + 0" if each in ("seen", "stack") else each for each in used]
    definition = f"template <{', '.join(types)}> void {name}({', '.join(parameters)}) {{ {code.replace('64', 'N')} }}"
    return definition, f"{name}<64>({', '.join(arguments)});"


@_moved
def in_macros(name, code, used, chance):
    given = ", ".join(chance.choice([used, []]))
    return f"#define {name}({given}) do {{ {code} }} while (0)", f"{name}({given});"


REWRITES = [renamed, reformatted, with_error_checks, with_variables_gathered]
REWRITES += [in_functions, in_methods, in_lambdas, in_templates, in_macros]
