"""Seeded random ONNX graphs with free axes, rich in what is easy to simplify wrongly."""

import random

import numpy as np
from onnx_models import declare, graph, model, node

CHANNELS = 4
# Empty, one, the number of channels, and either side of the bounds that slices use.
EXTENTS = [0, 1, 2, 3, CHANNELS, 5, 6, 9]


class FreeGraph:
    """Every tensor in the pool is float32 [?, ?, CHANNELS]."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.constants, self.count = [], {}, 0
        self.pool = ["x", "y"]
        moves = [getattr(self, name) for name in dir(self) if name.startswith("then_")]
        for _ in range(self.random.randint(2, 7)):
            source = self.random.choice(self.pool[-2:])
            self.pool.append(self.random.choice(moves)(source))
        names = self.random.choice([("a", "b"), ("a", "c"), ("b", "a"), (None, None)])
        inputs = [declare("x", shape=["a", "b", CHANNELS]), declare("y", shape=[*names, CHANNELS])]
        outputs = [self.add("Identity", tensor) for tensor in self.pool[-2:]]
        self.proto = model(self.leading_to(outputs), inputs, outputs, self.constants)

    def leading_to(self, outputs):
        """Whether a node that nothing reads has to be valid is not specified."""
        needed, kept = set(outputs), []
        for step in reversed(self.nodes):
            if step.output[0] in needed:
                inner = [n for attribute in step.attribute for n in attribute.g.node]
                needed.update(name for reader in [step, *inner] for name in reader.input)
                kept.append(step)
        return kept[::-1]

    def runs(self):
        """The two inputs' extents are equal in half of them."""
        for _ in range(14):
            first = [self.random.choice(EXTENTS) for _ in range(2)]
            other = [self.random.choice([*first, 1, *EXTENTS[:4]]) for _ in range(2)]
            shapes = first, self.random.choice([first, other])
            yield [self.numbers.standard_normal((*s, CHANNELS), np.float32) for s in shapes]

    def add(self, operator, *inputs, **attributes):
        self.count += 1
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(operator, names, [f"t{self.count}"], **attributes))
        return f"t{self.count}"

    def constant(self, values):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(values)
        return name

    def weights(self, *shape):
        return self.numbers.uniform(-0.5, 0.5, shape).astype(np.float32)

    def axis(self):
        return self.random.randrange(2)

    def other(self):
        return self.random.choice(self.pool)

    def extent(self, x, axis):
        """As a vector of one, in the way of either exporter."""
        if self.random.random() < 0.5:
            return self.add("Shape", x, start=axis, end=axis + 1)
        return self.add("Unsqueeze", self.add("Gather", self.add("Shape", x), axis), [0])

    def listed(self, *entries):
        return self.add("Concat", *(e if isinstance(e, str) else [e] for e in entries), axis=0)

    def swap(self, x):
        return self.add("Transpose", x, perm=[1, 0, 2])

    def then_swap(self, x):
        return self.swap(x)

    def then_pad(self, x):
        pads = [0] * 6
        pads[self.axis() + self.random.choice([0, 3])] = self.random.choice([1, 2, -1])
        return self.add("Pad", x, pads)

    def then_tile(self, x):
        repeats = self.random.choice([2, self.extent(self.other(), 0)])
        return self.add("Tile", x, self.listed(*self.random.sample([1, repeats], 2), 1))

    def then_slice(self, x):
        free = self.extent(self.other(), self.axis())
        start = self.random.choice([[0], [0], [1], [-3]])
        end = self.random.choice([[5], [-1], [2**63 - 1], free])
        return self.add("Slice", x, start, end, [self.axis()], [self.random.choice([1, 1, 2])])

    def then_reverse(self, x):
        return self.add("Slice", x, [-1], [-(2**63)], [self.axis()], [-1])

    def then_join(self, x):
        return self.add("Concat", x, self.random.choice([x, self.other()]), axis=self.axis())

    def then_arithmetic(self, x):
        return self.add(self.random.choice(["Add", "Mul"]), x, self.other())

    def then_gate(self, x):
        return self.add("Mul", x, self.add("Sigmoid", self.random.choice([x, self.other()])))

    def then_dense(self, x):
        product = self.add("MatMul", x, self.weights(CHANNELS, CHANNELS))
        return self.add("Relu", self.add("Add", product, self.weights(CHANNELS)))

    def then_sum(self, x):
        total = self.add("ReduceSum", x, [self.axis()])
        return self.random.choice([total, self.add("Sub", x, total)])

    def then_convolve(self, x):
        line = self.add("Transpose", x, perm=[0, 2, 1])
        if self.random.random() < 0.3:
            line = self.add("Pad", line, [0, 0, 2, 0, 0, 0])
        padding = self.random.choice(
            [{"pads": [1, 1]}, {"pads": [0, 1]}, {"auto_pad": "SAME_UPPER"}]
        )
        filters = self.weights(CHANNELS, CHANNELS, 3)
        line = self.add("Conv", line, filters, strides=[self.random.choice([1, 2])], **padding)
        return self.add("Transpose", self.add("Relu", line), perm=[0, 2, 1])

    def then_reshape(self, x):
        rows, columns = self.extent(x, 0), self.extent(x, 1)
        detour = self.random.choice(
            [
                [-1, CHANNELS],
                [0, 0, 2, -1],
                self.listed(rows, columns, -1, 2),
                self.listed(self.add("Mul", rows, columns), CHANNELS),
            ]
        )
        flat = self.add("Reshape", x, detour)
        if self.random.random() < 0.5:
            flat = self.add("Tanh", flat)
        target = self.random.choice([(rows, columns), (columns, rows), (rows, -1), (1, -1)])
        return self.add("Reshape", flat, self.listed(*target, CHANNELS))

    def then_expand(self, x):
        like = self.other()
        target = self.listed(
            self.extent(like, 0), self.random.choice([1, self.extent(like, 1)]), -1
        )
        ones = self.add("Add", self.add("Mul", target, 0), 1)
        if self.random.random() < 0.7:
            ones = [1, 1, 1]
        return self.add("Expand", x, self.add("Where", self.add("Equal", target, -1), ones, target))

    def then_count(self, x):
        end = self.add("Squeeze", self.extent(self.random.choice([x, self.other()]), 1))
        places = self.add("Cast", self.add("Range", 0, end, 1), to=1)
        return self.add("Add", x, self.add("Unsqueeze", places, [1]))

    def then_attend(self, x):
        memory = self.random.choice([x, self.other()])
        scores = self.add("MatMul", x, self.add("Transpose", memory, perm=[0, 2, 1]))
        if self.random.random() < 0.7:
            mask = self.add("ReduceSum", self.other(), [2])
            scores = self.add("Add", scores, self.add("Transpose", mask, perm=[0, 2, 1]))
        return self.add("MatMul", self.add("Softmax", scores), memory)

    def then_squeeze(self, x):
        first = self.add("Slice", x, [0], [1], [0])
        axes = self.random.choice([[], [[0]]])
        return self.add("Reshape", self.add("Squeeze", first, *axes), [-1, 1, CHANNELS])

    def then_triangle(self, x):
        return self.add("Trilu", x, upper=0)

    def then_resize(self, x):
        return self.add("Resize", x, "", np.float32([1, 2, 1]))

    def then_resize_image(self, x):
        image = self.add("Unsqueeze", self.add("Transpose", x, perm=[2, 0, 1]), [0])
        sizes = self.listed(1, CHANNELS, self.extent(self.other(), 0), 3)
        how = self.random.choice([("", np.float32([1, 1, 2, 1.5])), ("", "", sizes)])
        image = self.add("Resize", image, *how, mode=self.random.choice(["nearest", "linear"]))
        return self.add("Transpose", self.add("Squeeze", image, [0]), perm=[1, 2, 0])

    def then_select(self, x):
        positive = self.add(
            "Greater", self.add("ReduceSum", x, [0, 2], keepdims=0), np.float32(0.01)
        )
        return self.add(
            "Gather", x, self.add("Squeeze", self.add("NonZero", positive), [0]), axis=1
        )

    def then_branch(self, x):
        by_shape = self.add("Greater", self.extent(x, 1), [CHANNELS])
        by_data = self.add("Greater", self.add("ReduceSum", x, keepdims=0), np.float32(0.01))
        name = f"branch{self.count}"
        swapped = graph([node("Transpose", [x], [name + "a"], perm=[1, 0, 2])], [], [name + "a"])
        doubled = graph([node("Concat", [x, x], [name + "b"], axis=1)], [], [name + "b"])
        condition = self.random.choice([by_shape, by_data])
        return self.add("If", condition, then_branch=swapped, else_branch=doubled)
