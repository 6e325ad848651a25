"""The report for a bug tracker or a CI summary page."""

import re
from importlib.metadata import version

from hipscope.tracer.base.findings import Finding, Report
from hipscope.views.reports import wording
from hipscope.views.text import printable

# Our own `code`, and the words that a tracker would turn into a link, a mention or an emoji whatever their escapes.
_CODE = re.compile(r"((?:`[^`]+`|(?<![^\s`])[^\s`]*(?:@|://|www\.|#\d|:\w+:(?!:))[^\s`]*)+)")
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+=:]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])")
_SAFE_URL = re.compile(r"https://[\w./#%?=&-]+")


def render(report: Report) -> str:
    blocks = [
        f"## hipscope {version('hipscope')} report",
        _paragraphs(report.about),
        f"**{as_text(wording.total(report))}**",
        as_text(wording.where_to_look(report)),
    ]
    for finding in report.findings:
        blocks += finding_blocks(report, finding)
    if report.problems:
        blocks += "### Problems with the input", "\n".join(f"- {as_text(problem)}" for problem in report.problems)
    if lacks := wording.unchecked(report):
        items = (f"- **{heading}:** {as_text(', '.join(rules))}. {as_text(reason)}" for heading, rules, reason in lacks)
        blocks += "### Limits of this check", "\n".join(items)
    return "\n\n".join(filter(None, blocks))


def finding_blocks(report: Report, finding: Finding) -> list[str]:
    facts = (
        f"`{finding.rule}`",
        wording.confidence_and_count(finding),
        wording.affected_processes(report, finding),
        as_text(finding.subject),
    )
    blocks = [
        f"### {finding.severity.title()}: {as_text(finding.title)}",
        " · ".join(filter(None, facts)),
        _paragraphs(finding.explanation),
        f"**Fix:** {_paragraphs(finding.fix)}",
    ]
    for known in finding.references:
        link = f"<{known.url}>" if _SAFE_URL.fullmatch(known.url) else as_text(known.url)
        blocks.append(f"**Known defect:** {as_text(wording.reference_text(known))} {link}")
    if finding.reproduce:
        blocks += "**Run:**", fenced([finding.reproduce], "sh")
    if finding.evidence:
        quotes = [
            (f"{wording.file_and_line(item)}  {item.note}".strip(), f"  {item.text}") for item in finding.evidence
        ]
        blocks.append(fenced([line for quote in quotes for line in quote if line.strip()], "text"))
    return blocks


def _paragraphs(text: str) -> str:
    return "\n\n".join(filter(None, map(as_text, text.splitlines())))


def as_text(line: str) -> str:
    pieces = _CODE.split(printable(line).strip())
    pieces[0::2] = [_MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[0::2]]
    pieces[1::2] = [f"`{piece.replace('`', '')}`" for piece in pieces[1::2]]
    return _LIST_NUMBER.sub(r"\1\\\2", "".join(pieces))


def fenced(lines: list[str], language: str) -> str:
    """The fence is longer than any run of backticks within, so no line can close it."""
    body = "\n".join(map(printable, lines))
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", body)))
    return f"{fence}{language}\n{body}\n{fence}"
