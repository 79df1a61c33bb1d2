"""What backends and the planner answer."""

from collections import Counter
from dataclasses import dataclass, field
from html import escape
from typing import Any

from lamina import _core
from lamina._diagnosis import Cause, Share
from lamina._errors import InvalidArgument, LimitExceeded
from lamina._tensors import Array

__all__ = [
    "Choice",
    "Diagnosis",
    "LayerReport",
    "Refusal",
    "Report",
    "Support",
    "WorkloadReport",
    "WorkloadRun",
]


@dataclass(frozen=True)
class Refusal:
    """One reason why a backend does not take a layer; `text` is all of it as a sentence."""

    rule: str
    slot: str
    found: str
    accepted: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Support:
    """One backend's answer, which tests true for a yes. A no holds every rule that failed."""

    backend: str
    refusals: tuple[Refusal, ...]
    adaptation: str = ""
    """For a yes that needs the option `adapt`: the form in which the backend takes the layer."""

    @property
    def supported(self) -> bool:
        """Whether the layer will build, run and match the reference."""
        return not self.refusals

    def __bool__(self) -> bool:
        return self.supported

    def __str__(self) -> str:
        if self.supported:
            return f"{self.backend} accepts" + (f" it {self.adaptation}" if self.adaptation else "")
        return "\n".join(f"{self.backend} refuses: {refusal}" for refusal in self.refusals)


@dataclass(frozen=True)
class Choice:
    """The first backend of a list that accepts, if any, and the answer of each one before it."""

    backend: str | None
    refusals: tuple[Support, ...]

    def __bool__(self) -> bool:
        return self.backend is not None


@dataclass(frozen=True)
class LayerReport:
    """Where one layer runs (None if nowhere), and why not sooner in the list.

    `absorbed` names the layers that simplification merged into it, and `note` says how it was
    adapted to its backend.
    """

    name: str
    type: str
    backend: str | None
    macs: int
    refusals: tuple[Support, ...]
    absorbed: tuple[str, ...]
    note: str


@dataclass(frozen=True)
class WorkloadReport:
    """One call in a run, and the model's layers that it covers."""

    backend: str
    kernel: str
    type: str
    layers: tuple[str, ...]
    macs: int


@dataclass(frozen=True)
class WorkloadRun:
    """A workload that has just run. An observer also gets copies of its outputs."""

    workload: WorkloadReport
    seconds: float
    outputs: tuple[Array, ...]


@dataclass(frozen=True, repr=False)
class Report:
    """A model's plan. It prints as a table of layers, backends and refusals.

    `simplified_for_each_shape` is empty, or says why each new shape costs more than it should.
    """

    layers: tuple[LayerReport, ...]
    workloads: tuple[WorkloadReport, ...]
    partitions: int
    arena_bytes: int
    violations: tuple[str, ...]
    simplified_for_each_shape: str = ""
    _native: "_core.Report | None" = field(default=None, compare=False)

    def diagnose(self) -> "Diagnosis":
        """Each backend's share, and the refusals by cause, with fixes that the backend accepts."""
        if self._native is None:
            raise InvalidArgument("a copied report has lost its backends; explain the model again")
        return self._native.diagnose()

    def _repr_html_(self) -> str | None:
        return None if self._native is None else self.diagnose()._repr_html_()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_native": None}

    @property
    def is_placed(self) -> bool:
        """Whether every layer has a backend."""
        return all(layer.backend is not None for layer in self.layers)

    def __repr__(self) -> str:
        backends = [layer.backend or "nowhere" for layer in self.layers]
        shares = "".join(f", {count} on {name}" for name, count in Counter(backends).items())
        lines = [f"Layers: {len(self.layers)}{shares}".replace("on nowhere", "with no backend")]
        if self.simplified_for_each_shape:
            lines.append(f"Simplified again for each shape: {self.simplified_for_each_shape}")
        backend_width = max(map(len, backends), default=0)
        type_width = max((len(layer.type) for layer in self.layers), default=0)
        for backend, layer in zip(backends, self.layers, strict=True):
            lines.append(f"{backend:{backend_width}}  {layer.type:{type_width}}  {layer.name}")
            lines += [f"    {s.backend} refuses: {r}" for s in layer.refusals for r in s.refusals]
        return "\n".join(_core.printable(line.rstrip()) for line in lines)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `lamina explain` shows. It prints as text, and in a notebook draws the graph.

    `causes` has the blockers first and then the costliest. `seconds` has an item for each of the
    report's layers; all times are None unless they come from `measure`.
    """

    report: Report
    shares: tuple[Share, ...]
    causes: tuple[Cause, ...]
    seconds: tuple[float | None, ...]
    copied_bytes: int
    weight_bytes: int
    _native: _core.Diagnosis = field(compare=False)

    def dot(self) -> str:
        """The graph in Graphviz's language."""
        return self._native.dot()

    def html(self, title: str = "Lamina") -> str:
        """A page that needs no other file."""
        return self._native.html(title)

    def __repr__(self) -> str:
        return self._native.text().rstrip()

    def _repr_html_(self) -> str:
        try:
            page = self.html()
        except LimitExceeded as error:
            return f"<pre>{escape(repr(self))}\n\n{escape(str(error))}</pre>"
        # The frame keeps the page's style and script away from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{escape(page)}" '
            'style="width: 100%; height: 600px; border: 1px solid #d4d4d8"></iframe>'
        )
