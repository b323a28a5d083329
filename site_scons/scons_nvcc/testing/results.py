"""What became of each test, as one line and as JUnit XML."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
_NOT_IN_XML = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Result:
    name: str
    verdict: str
    reason: str = ""
    seconds: float = 0.0
    output: str = ""


def summary(results: Sequence[Result]) -> str:
    counts = Counter(each.verdict for each in results)
    failed = ", ".join(each.name for each in results if each.verdict == FAILED)
    reasons = "; ".join(dict.fromkeys(each.reason for each in results if each.verdict == SKIPPED))
    details = {PASSED: "", FAILED: f" ({failed})", SKIPPED: f" ({reasons})"}
    text = ", ".join(
        f"{counts[verdict]} {verdict}{detail}" for verdict, detail in details.items() if counts[verdict]
    )
    return f"{text}." if counts[PASSED] or counts[FAILED] else f"no test ran. {text or 'There is none'}."


def as_junit(name: str, results: Sequence[Result]) -> bytes:
    counts = Counter(each.verdict for each in results)
    totals = {
        "name": _plain(name),
        "tests": str(len(results)),
        "failures": str(counts[FAILED]),
        "errors": "0",
        "skipped": str(counts[SKIPPED]),
        "time": f"{sum(each.seconds for each in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for each in results:
        names = {"name": _plain(each.name), "classname": _plain(name), "time": f"{each.seconds:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", names)
        if each.verdict != PASSED:
            tag = "failure" if each.verdict == FAILED else "skipped"
            ElementTree.SubElement(case, tag, message=_plain(each.reason)).text = _plain(each.output)
        elif each.output:
            ElementTree.SubElement(case, "system-out").text = _plain(each.output)
    ElementTree.indent(root)
    text: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return text + b"\n"


def _plain(text: str) -> str:
    return _NOT_IN_XML.sub("", text)
