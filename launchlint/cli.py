"""Arguments and exit status."""

from __future__ import annotations

import argparse
import io
import math
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from launchlint import catalog, report
from launchlint.api import check
from launchlint.errors import UsageError
from launchlint.findings import Finding, Report, Severity
from launchlint.report.progress import progress_bar
from launchlint.report.summary import printable
from launchlint.version import VERSION

CLEAN, FINDINGS, TROUBLE, INTERRUPTED, CLOSED_PIPE = 0, 1, 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _names(text: str) -> list[str]:
    if names := [name.strip() for name in text.split(",") if name.strip()]:
        return names
    raise argparse.ArgumentTypeError("it names no rule")


def _positive(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        number = float({"true": "1", "false": "0"}.get(value, value))
    except ValueError:
        number = math.nan
    if name and math.isfinite(number):
        return name, number
    raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=NUMBER")


def _add_verify_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--set", type=_setting, action="append", default=[], metavar="NAME=NUMBER", help="replace an assumed input")
    add("--emit", type=Path, metavar="DIR", help="write each experiment here and run nothing; needs no GPU")
    add("--timeout", type=_positive, default=60, metavar="SECONDS", help="for each run (default: 60)")
    add("--max-memory", type=_positive, default=16, metavar="GIB", help="of the host's, for each run (default: 16)")


def _add_check_options(parser: argparse.ArgumentParser) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files and folders (default: the working directory)")
    add("--select", type=_names, action="extend", metavar="RULES", help="run only these rules, or ALL")
    add("--ignore", type=_names, action="extend", default=[], metavar="RULES", help="do not run these rules")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="skip paths, written as in .gitignore")
    add("--format", choices=report.FORMATS, default="text", help="(default: text)")
    add("--fail-on", choices=[each.value for each in Severity], default="warning", help="(default: warning)")
    add("-j", "--jobs", type=_positive, default=cores or 1, metavar="N", help="worker processes (default: one a core)")
    add("--isolated", action="store_true", help="read no settings file")
    add("--no-cache", action="store_true", help="neither read nor write a cache")
    parser.epilog = "Flags after `--` are nvcc's, such as -I, -D and --default-stream."


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="launchlint", description="Find the silent hazards in CUDA launches.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"launchlint {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    checking = commands.add_parser(
        "check", help="analyse source code, without running or building it", allow_abbrev=False
    )
    _add_check_options(checking)
    checking.set_defaults(run=_check)
    verifying = commands.add_parser("verify", help="compile and RUN the flagged code on a GPU", allow_abbrev=False)
    _add_check_options(verifying)
    _add_verify_options(verifying)
    verifying.set_defaults(run=_verify)
    calibrating = commands.add_parser("calibrate", help="measure what launches cost on this GPU", allow_abbrev=False)
    calibrating.add_argument("--format", choices=("text", "json"), default="text", help="(default: text)")
    calibrating.set_defaults(run=_calibrate)
    explaining = commands.add_parser("explain", help="show a rule's page, or list the rules")
    explaining.add_argument("rule", nargs="?", metavar="RULE")
    explaining.set_defaults(run=_explain)
    return parser


def _complain(message: str) -> None:
    print(printable(f"launchlint: error: {message}"), file=sys.stderr)


def _status(result: Report, standing: Iterable[Finding], options: argparse.Namespace) -> int:
    sys.stdout.flush()
    for failure in result.failures:
        _complain(f"{failure.path}: {failure.reason}")
    fails = any(finding.severity.is_at_least(Severity(options.fail_on)) for finding in standing)
    return TROUBLE if result.failures else FINDINGS if fails else CLEAN


def _checked(options: argparse.Namespace) -> Report:
    with progress_bar("Checking") as progress:
        return check(
            options.paths,
            select=options.select,
            ignore=options.ignore,
            exclude=options.exclude,
            flags=options.flags,
            jobs=options.jobs,
            progress=progress,
        )


def _check(options: argparse.Namespace) -> int:
    result = _checked(options)
    report.write(options.format, result, sys.stdout)
    return _status(result, result.findings, options)


def _verify(options: argparse.Namespace) -> int:
    from launchlint.report import verification
    from launchlint.verify import process, results, session, toolchain

    device = None if options.emit else toolchain.find_device()
    limits = process.Limits(options.timeout, options.max_memory * process.GIB)
    request = session.Request(options.paths, options.exclude, options.flags, dict(options.set), options.jobs, limits)
    result = _checked(options)
    # Experiments have sessions of their own, so only unwinding ends them.
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    if device is None:
        result = session.emit(result, request, options.emit)
    else:
        with progress_bar("Verifying") as progress:
            result = session.verify(result, request, device, progress)
    verification.write(options.format, result, sys.stdout)
    return _status(result, filter(results.stands, result.findings), options)


def _calibrate(options: argparse.Namespace) -> int:
    from launchlint.verify import calibrate

    calibrate.run(options.format, sys.stdout)
    return CLEAN


def _explain(options: argparse.Namespace) -> int:
    from launchlint.report import explain

    if options.rule is None:
        explain.write_list(sys.stdout)
    else:
        explain.write_page(catalog.rule(options.rule.removeprefix("launchlint-")), sys.stdout)
    return CLEAN


def _parse(arguments: list[str]) -> argparse.Namespace:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, rest = _parser().parse_known_args(arguments[:split])
    # argparse takes paths in one run only, and pre-commit puts its file names last, even after nvcc's flags.
    if unknown := [each for each in rest if each.startswith("-") or "paths" not in options]:
        raise UsageError(f"unknown argument {unknown[0]!r} (see `launchlint {options.command} --help`)")
    options.flags = arguments[split + 1 :]
    if "paths" in options:
        from launchlint.frontend.flags import input_files

        options.paths = [*options.paths, *rest, *input_files(options.flags)] or ["."]
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        options = _parse(list(sys.argv[1:] if arguments is None else arguments))
        status: int = options.run(options)
        sys.stdout.flush()
    except UsageError as error:
        _complain(str(error))
        return TROUBLE
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again as it exits.
        return CLOSED_PIPE
    except OSError as error:
        _complain(str(error))
        return TROUBLE
    return status
