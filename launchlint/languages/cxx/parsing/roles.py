"""Guess what an unknown name is from the tokens around it."""

from __future__ import annotations

import re
from functools import cache

from launchlint.core.patterns import lazy
from launchlint.languages.cxx.parsing.invented import Role

_WINDOW = 60
_DECLARATION_FOLLOWS = lazy(
    rb"""\s+(?:(?:void|int|float|double|bool|char|long|short|unsigned|auto|static|inline|constexpr|explicit|virtual
    |struct|class|extern|__\w+__(?<!__restrict__))\b
    |(?:const\s+)?(?!const\b)[\w$:]++(?:<[^;()]*>)?[\s*&]+(?!const\b|__restrict)[A-Za-z_$])""",
    re.VERBOSE,
)
_CLASS_HEAD = lazy(rb"\s+\w+\s*(?:final\s*)?[{:]")
_DECLARATOR_FOLLOWS = lazy(rb"\s+(?!and\b|or\b)[A-Za-z_$]|\s*[*&]+\s*(?:[)>,*]|const\b|__restrict)|\s*\{")
_POINTER_FOLLOWS = lazy(rb"\s*(?:\*+|&&?)\s*[A-Za-z_][\w:$]*\s*[=;,)(\[:{]")
# An operator has a space on both sides or on neither.
_PARAMETER_FOLLOWS = lazy(rb"(?:[*&]+\s+|\s+[*&]+)[A-Za-z_]\w*\s*[,)=]")
_TYPE_PRECEDES = lazy(
    rb"(?:\b(?:typedef|new|const|volatile|static|public|private|protected|__shared__)|_cast\s*<|\busing\s+\w+\s*=)\s*\Z"
)
_BUILT_IN_TYPE_PRECEDES = lazy(rb"(?:\b(?:void|int|float|double|bool|char|long|unsigned)[\s*&]*)\Z")
_TEMPLATE_OPENS = lazy(rb"[\w$]<(?!<)[^;(){}<>]*\Z")
_CAST = lazy(rb"\s*\)\s*[\w(&]")
_LOOKS_CONSTANT = lazy(r"(?:.*\$)?(?:[A-Z][A-Z0-9_]+|k[A-Z]\w*|\w+_v|value)")
_LOOKS_LIKE_A_MACRO = lazy(r"[A-Z][A-Z0-9_]{2,}|_\w+")
_LOOKS_LIKE_A_TYPE = lazy(
    r"(?:.*\$)?(?:[A-Z]\w*|\w+_t|string\w*|\w*stream|\w*vector|\w*map|\w*set|pair|tuple|optional)"
)
_BRACKET = lazy(rb"[()]")


# Names that follow the conventions of CUDA, its libraries or C, and so need no parse to be found unknown.
_CONVENTIONAL = {
    Role.TYPE: r"""cu(da|blas|dnn|rand|fft|sparse|solver)\w+_t|cudaDeviceProp|cudaExtent|cuda\w+Desc|cudaArray
        |cudaGraphicsResource|CU(device|context|module)|(__)?half2?|(__)?nv_bfloat162?|FILE|va_list|(clock|time)_t|scalar_t
        |cuda(Func|Pointer)Attributes|curandState|__nv_fp[468](x[24])?_e\dm\d|nccl[A-Z]\w+_t""",
    Role.VALUE: r"""cuda(DevAttr|Error|ComputeMode|FuncAttribute|AddressMode|FilterMode|ReadMode|ResourceType
        |MemAttach|MemAdvise|MemLocationType|GraphicsMapFlags)[A-Z]\w+|cudaCpuDeviceId
        |(CUBLAS|CUDA_ERROR|CUDA_R|CU_DEVICE_ATTRIBUTE|FLT|DBL|SEEK)_\w+|(RAND|SIZE|U?INT(\d*|PTR)|U?SHRT)_M(AX|IN)
        |std(err|out|in)|INFINITY|NAN|M_PI|EOF|errno""",
    Role.DISPATCH_CASE: r"(AT|THO)_(DISPATCH|PRIVATE|QINT_PRIVATE)_CASE\w*",
    Role.FUNCTION: r"""cu(da|blas)?(Create|Destroy|Graphics|Set|Get|Device|Module|Ctx)[A-Z]\w+|cublas[A-Z]\w+
        |cuMem[A-Z]\w+|U?INT\d+_C|__(byte_perm|u?mul(64)?hi|nv_cvt_\w+|v[a-z]+[24]|dp[24]a\w*|halves2\w+)
        |__(reduce|match)_\w+_sync|__[fd](add|sub|mul|div|maf?|rcp|r?sqrt)_r[dnuz]|__fmaf?_r[dnuz]
        |__h(add|sub|mul|div|fma|max|min|neg|abs)2?|__(double|u?int|u?ll|u?short)2\w+""",
}
_BY_CONVENTION = lazy("|".join(f"(?P<{role.name}>{it})" for role, it in _CONVENTIONAL.items()), re.VERBOSE)


@cache
def conventional_role(name: str) -> Role | None:
    match = _BY_CONVENTION.fullmatch(name)
    return Role[match.lastgroup] if match and match.lastgroup else None


def guess_role(
    name: str, code: bytes, start: int, end: int, *, at_file_scope: bool = False, qualified: bool = False
) -> Role:
    """The role that this one use suggests. `VALUE` is also the answer when nothing suggests another."""
    before = code[max(0, start - _WINDOW) : start].replace(b"\\", b" ").rstrip()
    after = code[end : end + 2 * _WINDOW].replace(b"\\", b" ")
    next_token = after.lstrip()[:1]
    starts_statement = before[-1:] in b";{}"
    constant = _LOOKS_CONSTANT.fullmatch(name) is not None

    if next_token == b"(" and not _TYPE_PRECEDES.search(before):
        return Role.FUNCTION if qualified else _macro_or_function(code, end, constant, at_file_scope)
    if (
        not qualified
        and _LOOKS_LIKE_A_MACRO.fullmatch(name)
        and (
            _DECLARATION_FOLLOWS.match(after)
            or (_BUILT_IN_TYPE_PRECEDES.search(before) and re.match(rb"\s+[A-Za-z_]", after))
            or (before.endswith((b"class", b"struct")) and _CLASS_HEAD.match(after))
            or (constant and before.endswith((b")", b"const")) and next_token == b"{")
        )
    ):
        return Role.SPECIFIER
    if qualified and not constant and _LOOKS_LIKE_A_TYPE.fullmatch(name) and _POINTER_FOLLOWS.match(after):
        return Role.TYPE
    if qualified and not constant and before[-1:] in b"(," and _PARAMETER_FOLLOWS.match(after):
        return Role.TYPE
    if _DECLARATOR_FOLLOWS.match(after) or _TYPE_PRECEDES.search(before):
        return Role.TYPE
    if _POINTER_FOLLOWS.match(after) and (starts_statement or (at_file_scope and before[-1:] in b"(,")):
        return Role.TYPE
    if not constant and before[-1:] in b"<," and next_token in b">," and _TEMPLATE_OPENS.search(before):
        return Role.TYPE
    if not constant and before.endswith(b"(") and not re.search(rb"[\w>]\s*\(\Z", before) and _CAST.match(after):
        return Role.TYPE
    return Role.VALUE


def _macro_or_function(code: bytes, end: int, upper_case: bool, at_file_scope: bool) -> Role:
    depth = 0
    for bracket in _BRACKET.finditer(code, end):
        depth += 1 if bracket[0] == b"(" else -1
        if depth == 0:
            follows = code[bracket.end() : bracket.end() + 4 * _WINDOW].lstrip()[:1]
            if follows == b"{":
                return Role.DEFINITION if at_file_scope else Role.LOOP
            if upper_case and (at_file_scope or follows.isalpha() or follows == b"_"):
                return Role.SPECIFIER_CALL if at_file_scope else Role.LOOP
            break
    return Role.FUNCTION
