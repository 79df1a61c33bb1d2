"""Running a model in order to find out where its time goes, or where it goes wrong."""

from dataclasses import dataclass

from lamina import _core
from lamina._errors import InvalidArgument
from lamina._inputs import arrange_inputs, to_input
from lamina._model import Model
from lamina._reports import Diagnosis, WorkloadReport
from lamina._session import Inputs
from lamina._tensors import Array

__all__ = ["PlanComparison", "WorkloadComparison", "compare", "measure"]


@dataclass(frozen=True)
class WorkloadComparison:
    """One workload's error when fed the reference's inputs, and when fed by those before it.

    An error is the largest difference over the reference's largest magnitude. `tolerance` is None
    where the workload's layers are judged one by one.
    """

    workload: WorkloadReport
    own_error: float
    accumulated_error: float
    tolerance: float | None
    diverging_layer: str | None
    only_when_fused: bool
    non_finite_layer: str | None


@dataclass(frozen=True, repr=False)
class PlanComparison:
    """What `lamina compare` shows. It tests true if it names no layer or output as wrong.

    `outputs` has the error of each, against the reference's run of the model as written.
    """

    first_divergence: str | None
    first_non_finite: str | None
    first_wrong_output: str | None
    workloads: tuple[WorkloadComparison, ...]
    outputs: dict[str, float]
    verdict: str

    def __bool__(self) -> bool:
        return (self.first_divergence, self.first_non_finite, self.first_wrong_output) == (
            None,
        ) * 3

    def __repr__(self) -> str:
        return self.verdict


def compare(
    model: Model, inputs: Inputs = (), against: str = "CpuRef", *, tolerance: float | None = None
) -> PlanComparison:
    """Runs the model's plan, fusions intact, beside the same layers on the backend `against`.

    `tolerance` is for float results (by default 1e-4 for float32); the others must be exact.
    """
    arrays = _arrays(model, inputs)
    return _core.compare(model._read_graph(), model._options, arrays, against, tolerance)


def measure(model: Model, inputs: Inputs = ()) -> Diagnosis:
    """Runs the model for about half a second, and diagnoses its plan with real times."""
    arrays = _arrays(model, inputs)
    return _core.measure(model._core, arrays)


def _arrays(model: Model, inputs: Inputs) -> list[Array]:
    if not isinstance(model, Model):
        raise InvalidArgument(f"a Model is expected, not {type(model).__name__}")
    return list(map(to_input, arrange_inputs(inputs, model.inputs), model.inputs))
