"""Wording that the formats for people share."""

from __future__ import annotations

import re
from collections import Counter

from launchlint.findings import Report, Severity

# Control characters, those that reorder text, and the stand-ins for a file name's undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Keep the user's text from acting on the terminal. Each character stays one character."""
    return _UNSAFE.sub("\ufffd", text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def summary(report: Report) -> str:
    tally = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(tally[severity], severity) for severity in Severity if tally[severity]) or "No findings"
    coverage = report.coverage
    sentences = [f"{found} in {counted(coverage.files, 'file')}"]
    if report.suppressed:
        sentences[0] += f" ({report.suppressed:,} suppressed)"
    sentences.append(
        f"Analysed {coverage.launches_analyzed:,} of {counted(coverage.launches_seen, 'launch', 'launches')}, "
        f"{coverage.kernels_reached:,} with the kernel's body"
        + (f", and {coverage.indirect_launches:,} through the API or a wrapper" if coverage.indirect_launches else "")
    )
    if gaps := len(coverage.gaps) - len(report.failures):
        sentences.append(f"{counted(gaps, 'gap')} in coverage")
    if report.failures:
        sentences.append(f"{counted(len(report.failures), 'path')} could not be checked")
    return ". ".join(sentences) + "."
