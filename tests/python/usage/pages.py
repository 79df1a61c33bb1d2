"""Finds the code in the README and docs. CONTRIBUTING.md states the convention."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MACHINE = re.compile(r"[\d.]+ [num]?s\b( \([\d.]+%\))?|\d+ threads?|[\d.]+ \w?B of working memory")


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text())
    return [code for exempt, language, code in found if language in languages and not exempt]


def commands(page):
    text = "".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    calls = re.findall(r"^(?:\$ )?((?:build/release/bin/)?lamina .*)$", text, re.MULTILINE)
    return [call for call in calls if not re.search(r"MODEL|FILE|\[", call)]


def transcripts(page):
    """Each command of a `console` block, and the lines that it prints."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M)


def shows(printed, expected):
    """Whether `expected` is among the lines printed, but for what depends on the machine."""
    lines = [MACHINE.sub("#", line).rstrip() for line in expected.splitlines()]
    parts = [r"(?:.*\n)*" if line.strip() == "..." else re.escape(line) + r" *\n" for line in lines]
    return re.search("^" + "".join(parts), MACHINE.sub("#", printed), re.MULTILINE) is not None


def cpp_programs(page):
    """Each block that has a `main`, and one program made of all the others."""
    programs = [code for code in blocks(page, "cpp") if "int main" in code]
    fragments = "".join(code for code in blocks(page, "cpp") if "int main" not in code)
    if fragments:
        include = re.compile(r"^#include .*\n", re.MULTILINE)
        head = "".join(["#include <lamina/lamina.h>\n", *include.findall(fragments)])
        programs.append(f"{head}int main() {{\n{include.sub('', fragments)}}}\n")
    return programs


def c_programs(page):
    """The first block is a program, and the others go in before its last paragraph."""
    if not blocks(page, "c"):
        return []
    program, *fragments = blocks(page, "c")
    start, end = program.rsplit("\n\n", 1)
    return ["\n".join([start, *fragments, end])]
