import pytest

from tools.check_arm64_tiles import faults

SPILL = "str\tq8, [sp, #16]"


def tile(name="multiply_tiles<FloatProducts>", before="nop", inside="nop", aside="nop"):
    """A loop over tiles, around an inner loop whose rare branch lies after the function's end."""
    code = [
        before,
        "fmla\tv8.4s, v0.4s, v1.s[0]",
        inside,
        "cbz\tx3, 20 <f+0x20>",
        "b.ne\t4 <f+0x4>",
        "str\tq8, [x0]",
        "b.ne\t0 <f>",
        "ret",
        aside,
        "b\t10 <f+0x10>",
    ]
    return "\n".join([f"0000 <{name}>:", *(f" {4 * i:x}:\t{line}" for i, line in enumerate(code))])


def test_the_stack_may_be_used_between_tiles():
    assert faults(tile(before=SPILL)) == ([], 1)


@pytest.mark.parametrize(
    ("disassembly", "fault"),
    [
        (tile(inside=SPILL), "1 spills, the first at 8"),
        (tile(inside="ldp\tq8, q9, [x29, #-32]"), "1 spills"),
        (tile(aside=SPILL), "1 spills, the first at 20"),
        (tile(inside="sdot\tv8.4s, v0.16b, v1.4b[0]"), "sdot outside its tiles"),
        (tile("multiply_tiles<DotProducts>", inside="smmla\tv8.4s, v0.16b, v1.16b"), "smmla"),
        (tile(inside="fmla\tv8.8h, v0.8h, v1.h[0]"), "fmla outside its tiles"),
        (tile(inside="ret"), "no inner loop"),
        (tile("renamed"), "found no tiles"),
    ],
)
def test_a_fault_is_found(disassembly, fault):
    assert faults(disassembly)[0][0].startswith(fault)
