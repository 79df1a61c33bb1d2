import pytest

import lamina


def load(root, **options):
    return lamina.Model(root / "examples/digits/digits.tflite", backend_options={"CpuAcc": options})


def test_the_backend_can_set_the_number_of_threads(root):
    assert load(root, NumberOfThreads=5).threads == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"NumberOfThreads": 65}, "NumberOfThreads is 65; the most is 64"),
        ({"InstructionSet": "MMX"}, "InstructionSet is 'MMX'; here it can be Baseline"),
    ],
)
def test_a_bad_option_is_named(root, options, message):
    with pytest.raises(lamina.InvalidArgument, match=message):
        load(root, **options)
