"""The program form that the front end writes and the analysis runs.

It is a small, loosely typed C++. Templates stay templates: a function is lowered once, from its pattern, and
its arguments are bound when it is called. Whatever clang could not make sense of is present as `Opaque` or
`Lost`, so that nothing is ever silently absent.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol, TypeAlias

from launchlint.core.records import Tag, node
from launchlint.core.spans import Span as Span
from launchlint.core.symbols import Question

BUILT_IN = "/launchlint/prelude.h"
"""The path of our own stand-ins for CUDA's and the standard library's headers."""


class Kind(Tag):
    INTEGER = auto()
    REAL = auto()
    POINTER = auto()
    REFERENCE = auto()
    ARRAY = auto()
    RECORD = auto()
    PARAMETER = auto()
    """A template's type parameter, to be looked up by name."""
    UNKNOWN = auto()
    """Also a type from a missing header. Only its name can be trusted."""


class Type(NamedTuple):
    kind: Kind
    name: str = ""
    size: int | None = None
    element: Type | None = None
    record: str = ""
    """The key of the class, or of the class template."""
    arguments: tuple[Type | int | None, ...] = ()
    const: bool = False
    volatile: bool = False
    unsigned: bool = False


UNKNOWN = Type(Kind.UNKNOWN)


class Storage(Enum):
    LOCAL = auto()
    STATIC = auto()
    """A function's own static variable."""
    GLOBAL = auto()
    MANAGED = auto()
    DEVICE = auto()
    CONSTANT = auto()
    SHARED = auto()
    DYNAMIC_SHARED = auto()
    """`extern __shared__`"""


@node
class Variable:
    name: str
    type: Type
    span: Span
    storage: Storage = Storage.LOCAL
    value: Expr | None = None
    """A parameter's default, a field's initializer, or the value of a global constant."""
    pack: bool = False
    symbol: str = ""
    """For a global that other files can name, what they name it by."""
    is_public: bool = True
    """False for a private or protected member."""
    is_resident: bool = False
    """Whether it has a copy on the device for all its life."""


# Expressions


@node
class Const:
    value: int | float | None
    """None for a literal whose value is of no interest, such as a string."""


@node
class Name:
    variable: Variable
    span: Span


@node
class TemplateValue:
    name: str


@node
class This:
    pass


@node
class FunctionName:
    """A function, or the overloads that clang could not choose between."""

    name: str
    candidates: tuple[str, ...]
    span: Span
    bound: tuple[tuple[str, Type | int], ...] = ()
    """Template arguments that clang resolved, by the parameter's name."""
    written: tuple[Type | Expr, ...] = ()
    """Template arguments as written. libclang omits built-in types from these."""


@node
class Member:
    """`base.name` or `base->name`. In a template only the value of `base` tells which."""

    base: Expr
    name: str
    type: Type
    span: Span


@node
class Index:
    """`base[index]`, and `*base` as `base[0]`."""

    base: Expr
    index: Expr
    span: Span


@node
class AddressOf:
    operand: Expr


@node
class Unary:
    operator: str
    operand: Expr


@node
class Binary:
    operator: str
    left: Expr
    right: Expr
    span: Span | None = None
    type: Type = UNKNOWN
    """Only a product has its place and its type."""


@node
class Quotient:
    """A division that is not known to be of reals."""

    left: Expr
    right: Expr
    span: Span
    is_typed: bool
    """Whether it is known to be of integers."""
    type: Type = UNKNOWN


@node
class Assign:
    """`target = value`, or `target += value` with the operator `+`. Increments are lowered to this too."""

    target: Expr
    value: Expr
    span: Span
    operator: str = ""
    yields_old: bool = False


@node
class Conditional:
    condition: Expr
    then: Expr
    otherwise: Expr


@node
class Cast:
    type: Type
    operand: Expr


@node
class SizeOf:
    type: Type


@node
class Call:
    callee: Expr
    arguments: tuple[Expr, ...]
    span: Span
    type: Type = UNKNOWN
    receiver: Expr | None = None
    virtual: bool = False
    intact: bool = True
    """False if clang dropped an argument, so that positions mean nothing."""


@node
class Construct:
    """A constructor call or a braced list."""

    type: Type
    arguments: tuple[Expr, ...]
    span: Span
    constructor: FunctionName | None = None


@node
class New:
    type: Type
    count: Expr | None
    initializer: Expr | None
    span: Span


@node
class Lambda:
    function: Function


@node
class Expand:
    """`pattern...`"""

    pattern: Expr


@node
class Launch:
    kernel: Expr
    configuration: tuple[Expr, ...] | None
    """Grid, and optionally block, shared bytes and stream. None if clang dropped one of them."""
    arguments: tuple[Expr, ...]
    span: Span
    chevrons: int
    """The offset of `<<<`, or of the macro that holds it."""
    intact: bool = True


@node
class Opaque:
    """Some operation on these parts. It may assign to the first, and it does not wait."""

    parts: tuple[Expr, ...]
    span: Span


@node
class Lost:
    """Code that clang dropped. It may have waited, and may have changed any variable it names."""

    span: Span
    variables: tuple[Variable, ...] = ()


@node
class Throw:
    pass


@node
class Statements:
    """GNU's `({ ... })`."""

    body: Block


# Array sections, and directives

ROW = "()"
"""The member that leads from one dimension of an array to the next, where the lengths of rows are not known."""
LAST_INDEX = 1 << 56
"""As the upper bound of a section, the end of its dimension."""
DEFAULT_QUEUE = 1 << 20
"""The number of the queue of a bare `async`, unless the program chooses one."""
ANYWHERE = "anywhere"
"""The operator of a subscript that the data decides."""


class Offloading:
    __slots__ = ()


@node
class Section(Offloading):
    """The items between two corners of an array. As a value, it reads them all."""

    first: Expr
    last: Expr
    span: Span


@node
class Overwrite(Offloading):
    target: Section
    value: Expr


@node
class Extent(Offloading):
    """The size of a section, for a copy."""

    section: Section


@node
class OnDevice(Offloading):
    """The address of the device's copy of what a pointer points to."""

    pointer: Expr


@node
class Sided(Offloading):
    """Code that means one thing in a compute construct, and another outside."""

    on_device: Expr
    on_host: Expr


@node
class Phrasebook:
    """How findings about one kind of directive are worded."""

    stream: str
    remedies: Mapping[str, str]
    """By rule. `(QUEUE)` stands for the number of the queue in brackets, or for nothing if that is not known."""


class Lane(Enum):
    """What a queue is named by."""

    NUMBERED = auto()
    SYNCHRONOUS = auto()
    """The host waits for each operation on it, and for no other queue."""
    TASK = auto()
    """Each evaluation makes a new one."""
    DEPENDENCE = auto()
    """It runs nothing, and lies behind each task that names its address."""
    ALL_NUMBERED = auto()
    ALL_TASKS = auto()


@node
class Queue(Offloading):
    lane: Lane
    key: Expr | None
    """Its number or address. A numbered one with none is whichever the program has made the default."""
    phrases: Phrasebook


@node
class Await(Offloading):
    name: str
    awaited: Expr
    waiter: Expr | None
    """The queue that is held back, or else the host is."""
    span: Span


@node
class Item:
    """A part of memory that a directive maps, or that its kernel uses."""

    name: str
    section: Section
    is_array: bool = True
    is_copied: bool = False
    is_written: bool = False
    is_implicit: bool = False
    """Whether no clause asks for the mapping."""
    is_direct: bool = False
    """Whether the device uses this memory itself, and no copy of it."""
    is_final: bool = False
    """Whether the end of this mapping ends all others."""


class Move(Enum):
    ENTER = auto()
    EXIT = auto()
    ASSUME = auto()
    """The items are said to be on the device."""
    UPLOAD = auto()
    DOWNLOAD = auto()


@node
class Map(Offloading):
    name: str
    queue: Expr
    move: Move
    items: tuple[Item, ...]
    span: Span
    is_asynchronous: bool = False

    @property
    def leaves_a_copy(self) -> bool:
        return self.is_asynchronous and any(each.is_copied for each in self.items)


@node
class Compute(Offloading):
    """The launch of a kernel that the compiler makes from a loop nest or a block."""

    name: str
    queue: Expr
    items: tuple[Item, ...]
    values: tuple[Expr, ...]
    """What the host reads and passes."""
    bounds: tuple[Expr, ...]
    """What its size is computed from."""
    span: Span
    has_blocks: bool = True
    has_threads: bool = True
    is_elementwise: bool = False
    """Whether it updates memory in place, and each thread only its own items."""
    data_loop: Span | None = None
    """A long loop over memory."""


Expr: TypeAlias = (
    Const | Name | TemplateValue | This | FunctionName | Member | Index | AddressOf | Unary | Binary | Assign
    | Conditional | Cast | SizeOf | Call | Construct | New | Lambda | Expand | Launch | Opaque | Lost | Throw
    | Statements | Quotient | Offloading
)  # fmt: skip


# Statements


@node
class Declare:
    variable: Variable
    initializer: Expr | None


@node
class Evaluate:
    expression: Expr
    span: Span


@node
class Block:
    statements: tuple[Stmt, ...]
    span: Span


@node
class If:
    condition: Expr
    then: Stmt
    otherwise: Stmt | None


@node
class Loop:
    condition: Expr | None
    step: Expr | None
    body: Stmt
    span: Span
    header: Span
    tests_first: bool = True


@node
class ForEach:
    variable: Variable
    range: Expr
    body: Stmt
    span: Span
    header: Span


@node
class Switch:
    subject: Expr
    body: Block


@node
class Case:
    value: Expr | None
    """None for `default`."""


@node
class Label:
    name: str


@node
class Goto:
    label: str


@node
class Break:
    span: Span


@node
class Continue:
    span: Span


@node
class Return:
    value: Expr | None
    span: Span


@node
class Try:
    body: Stmt
    handlers: tuple[Stmt, ...]


Stmt: TypeAlias = (
    Declare | Evaluate | Block | If | Loop | ForEach | Switch | Case | Label | Goto | Break | Continue | Return | Try
)  # fmt: skip


# Declarations


class Side(Enum):
    HOST = auto()
    KERNEL = auto()
    DEVICE = auto()
    BOTH = auto()


class TemplateParameter(NamedTuple):
    name: str
    is_type: bool
    default: Expr | None = None


@node
class Function:
    key: str
    name: str
    """Qualified by namespaces and classes."""
    span: Span
    side: Side
    parameters: tuple[Variable, ...]
    result: Type
    body: Block | None
    """None is an unknown effect, never an empty function."""
    template: tuple[TemplateParameter, ...] = ()
    owner: Type | None = None
    """The class, for a method that has a `this`."""
    initializers: tuple[tuple[str, Expr], ...] = ()
    """A constructor's, by field. The name is empty for a base class or a delegation."""
    const: bool = False
    variadic: bool = False
    virtual: bool = False
    is_constructor: bool = False
    launch_bound: Expr | None = None
    is_public: bool = True
    """False for a private or protected member."""
    own_block: tuple[Expr, ...] = ()
    """For a kernel that decides its own block, whatever a launch says, the three sizes."""
    cluster: tuple[Expr, ...] = ()


@node
class Record:
    key: str
    name: str
    fields: tuple[Variable, ...]
    methods: dict[str, tuple[str, ...]]
    """Keys by name. Constructors are under `CONSTRUCTOR`, and so on."""
    bases: tuple[Type, ...]
    template: tuple[TemplateParameter, ...]


CONSTRUCTOR, DESTRUCTOR, CONVERSION = "(constructor)", "(destructor)", "(conversion)"


class Linking(NamedTuple):
    """What the flags say of how device code is linked."""

    is_relocatable: bool = False
    is_optimised: bool = False
    uses_gencode: bool = False


class Build(Enum):
    """Which of a file's builds a program is, where `NDEBUG` takes a wait out."""

    ANY = auto()
    DEBUG = auto()
    RELEASE = auto()


class Absence(Enum):
    """Why a function that is defined elsewhere stays out of sight."""

    NOT_FOUND = auto()
    TOO_MANY_FILES = auto()


class Program(Protocol):
    """One translation unit. Most of what its headers declare is never needed, so lookups may lower on demand."""

    @property
    def path(self) -> str: ...

    @property
    def per_thread_default_stream(self) -> bool: ...

    @property
    def has_managed_variables(self) -> bool: ...

    @property
    def includes_pytorch(self) -> bool: ...

    @property
    def linking(self) -> Linking: ...

    def definitions(self) -> Sequence[str]:
        """The keys of the functions defined in the file itself."""

    def signature(self, key: str) -> Function:
        """The function without its body or initializers."""

    def function(self, key: str, *, on_device: bool = False) -> Function:
        """A `__host__ __device__` function may have one body for each side."""

    def record(self, key: str) -> Record: ...

    def is_declared_by_project(self, function: Function) -> bool:
        """False for our stand-ins, and for what a header outside the project declares. It reads nothing."""

    def definition(self, function: Function) -> Function | Absence:
        """The body, in another file, of a function that is only declared. That costs a parse."""

    def may_leave_work(self, function: Function) -> bool:
        """Whether that body's text looks as if it leaves a copy in flight, or allocates memory that one could use."""

    def may_allocate(self, key: str, field: str) -> bool:
        """Whether a method's text, wherever it is, looks as if it allocates what this field points to."""

    def ask(self, question: Question, function: Function) -> str | bool:
        """What the project's index says of the code around a function. It costs no parse."""

    def may_launch_children(self, key: str) -> bool:
        """False if it is plain, without lowering it, that this device function reaches no launch."""

    def may_use_dynamic_shared_memory(self, key: str) -> bool: ...


_LEAVES = (Const, Name, TemplateValue, This, FunctionName, SizeOf, Lost, Variable, Phrasebook)
_PLAIN = frozenset({"str", "bool", "int", "Span", "Span | None", "Type", "Type | None", "Side", "Lane", "Move"})
"""The annotations of fields that hold no node."""


class _FieldsWithNodes(dict[type, tuple[str, ...] | None]):
    def __missing__(self, kind: type) -> tuple[str, ...] | None:
        is_a_node = kind.__module__ == __name__ and not issubclass(kind, tuple | Enum)
        fields = kind.__annotations__.items() if is_a_node and not issubclass(kind, _LEAVES) else ()
        return self.setdefault(kind, tuple(name for name, type in fields if type not in _PLAIN) if is_a_node else None)


FIELDS_WITH_NODES: Mapping[type, tuple[str, ...] | None] = _FieldsWithNodes()
"""By class. None for what is no node."""


def walk(root: Expr | Stmt | Function) -> Iterator[object]:
    """Yield every node under `root`, the bodies of lambdas included."""
    stack: list[object] = [root]
    while stack:
        item = stack.pop()
        if type(item) is tuple:
            stack += item
        elif (names := FIELDS_WITH_NODES[type(item)]) is not None:
            yield item
            for name in names:
                stack.append(getattr(item, name))
