"""Checks the disassembly of CpuAcc's AArch64 tiles.

usage: check_arm64_tiles.py LIBRARY

No inner loop of a matrix or depthwise tile may move a vector to or from the stack, and instructions
beyond ARMv8.0 may appear only in the tiles that are chosen for them.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

TILES = ("multiply_tiles<", "convolve_tiles<")
MULTIPLIES = ("fmla", "smlal", "smlal2", "smull", "sdot", "smmla")
# Each newer instruction, and what the name of a function that holds it must contain.
HOMES = {
    r"sdot .*": ("DotProducts", "FourSums", "SquareSums", "StackedLanes", "_by_dots"),
    r"smmla .*": ("MatrixProducts", "SquareSums", "_by_matrices"),
    r"fmla v\d+\.8h.*": ("HalfProducts",),
}

FUNCTION = re.compile(r"[0-9a-f]+ <(.+)>:")
INSTRUCTION = re.compile(r" *([0-9a-f]+):\t(\S+)\s*(.*)")
BRANCH = re.compile(r"b|b\.\w+|[ct]bn?z")
TARGET = re.compile(r"([0-9a-f]+) <")
VECTOR_ON_STACK = re.compile(r"([qds]\d+|\{v).*\[(sp|x29)\b")


@dataclass(frozen=True)
class Instruction:
    address: int
    name: str
    operands: str


def functions(disassembly: str) -> dict[str, list[Instruction]]:
    found: dict[str, list[Instruction]] = {}
    code: list[Instruction] = []
    for line in disassembly.splitlines():
        if function := FUNCTION.fullmatch(line):
            code = found.setdefault(function[1], [])
        elif match := INSTRUCTION.fullmatch(line):
            code.append(Instruction(int(match[1], 16), match[2], match[3]))
    return found


def successors(code: list[Instruction]) -> dict[int, list[int]]:
    """For each instruction, by index, those that can follow it within the function."""
    index_at = {instruction.address: index for index, instruction in enumerate(code)}
    graph: dict[int, list[int]] = {}
    for index, instruction in enumerate(code):
        continues = instruction.name not in ("b", "br", "ret") and index + 1 < len(code)
        graph[index] = [index + 1] if continues else []
        target = TARGET.search(instruction.operands)
        if BRANCH.fullmatch(instruction.name) and target and int(target[1], 16) in index_at:
            graph[index].append(index_at[int(target[1], 16)])
    return graph


def reachable(graph: dict[int, list[int]], start: int, within: set[int]) -> set[int]:
    seen: set[int] = set()
    pending = [start]
    while pending:
        fresh = within.intersection(graph[pending.pop()]) - seen
        seen |= fresh
        pending += fresh
    return seen


def inner_loops(code: list[Instruction]) -> Iterator[list[Instruction]]:
    """The loops that multiply and store no result, wherever the compiler has put their parts."""
    forward = successors(code)
    backward: dict[int, list[int]] = {index: [] for index in forward}
    for index, following in forward.items():
        for other in following:
            backward[other].append(index)
    # Every way round the loop over tiles stores a result, so leaving those stores out opens it.
    within = {
        index
        for index, instruction in enumerate(code)
        if not instruction.name.startswith("st") or re.search(r"\[(sp|x29)\b", instruction.operands)
    }
    for index, instruction in enumerate(code):
        if instruction.name in MULTIPLIES and index in within:
            loop = reachable(forward, index, within)
            if index in loop:
                loop = reachable(backward, index, loop)
                within -= loop
                yield [code[member] for member in sorted(loop)]


def faults(disassembly: str) -> tuple[list[str], int]:
    """What is wrong, and how many loops were looked at."""
    found = []
    count = 0
    for name, code in functions(disassembly).items():
        for pattern, homes in HOMES.items():
            if any(home in name for home in homes):
                continue
            if any(re.fullmatch(pattern, f"{each.name} {each.operands}") for each in code):
                found.append(f"{pattern.split()[0]} outside its tiles, in {name}")
        if not any(tile in name for tile in TILES):
            continue
        loops = list(inner_loops(code))
        count += len(loops)
        if not loops:
            found.append(f"no inner loop in {name}")
        spills = [each for loop in loops for each in loop if VECTOR_ON_STACK.match(each.operands)]
        if spills:
            found.append(f"{len(spills)} spills, the first at {spills[0].address:x}, in {name}")
    return found if count > 0 else [*found, "found no tiles"], count


def main(library: str) -> int:
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--demangle", "--no-show-raw-insn"]
    found, count = faults(subprocess.check_output([*command, library], text=True))
    print(*found, f"{count} inner loops, {len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
