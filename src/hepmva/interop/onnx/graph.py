"""Build an ONNX graph by writing arithmetic on its tensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

DOUBLE, FLOAT, BOOL = TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.BOOL
INT64, UINT64 = TensorProto.INT64, TensorProto.UINT64


def _binary(operator: str, swapped: bool = False) -> Any:
    def apply(left: "Tensor", right: Any) -> "Tensor":
        return left.graph.add(operator, *((right, left) if swapped else (left, right)))

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. ``width`` is the number of columns, where it is a matrix of rows."""

    graph: "Graph"
    name: str
    width: int = 0

    __array_ufunc__ = None  # So that array * tensor comes here.
    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swapped=True)
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __and__, __or__ = _binary("And"), _binary("Or")
    equals = _binary("Equal")

    def __invert__(self) -> "Tensor":
        return self.apply("Not")

    def __matmul__(self, matrix: np.ndarray) -> "Tensor":
        return self.apply("MatMul", matrix).sized(matrix.shape[1])

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.add(operator, self, *others, **attributes)

    def sized(self, width: int) -> "Tensor":
        return Tensor(self.graph, self.name, width)

    def cast(self, kind: int) -> "Tensor":
        return self.apply("Cast", to=kind)

    def is_nan(self) -> "Tensor":
        return ~self.equals(self)  # IsNaN takes no doubles in older runtimes.

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.apply("Where", if_true, if_false)

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Keep NaN, as NumPy does. Runtimes' own Min and Max differ on that."""
        return (self < low).where(low, (self > high).where(high, self))

    def columns(self, places: ArrayLike) -> "Tensor":
        """Gather columns. A table of places gives a table for each row."""
        places = np.asarray(places, np.int64)
        if np.array_equal(places, np.arange(self.width)):
            return self
        return self.apply("Gather", places, axis=1).sized(len(places))

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", np.array([-1, *shape])).sized(shape[0] if shape else 0)

    def reduce(self, kind: str = "Sum", axis: int = 1) -> "Tensor":
        """Along axis 1, one column remains; axis 2 disappears."""
        result = self.apply(f"Reduce{kind}", np.array([axis]), keepdims=int(axis == 1))
        return result.sized(1) if axis == 1 else result


class Graph:
    """Nodes and constants. It also stands in for NumPy in the activation functions."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._known: dict[Any, Tensor] = {}

    def constant(self, value: Any) -> Tensor:
        """Python numbers become doubles; arrays keep their type."""
        array = np.asarray(value, float if isinstance(value, int | float) else None)
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self._known:
            self._known[key] = Tensor(self, f"constant_{len(self.constants)}")
            self.constants.append(numpy_helper.from_array(array, self._known[key].name))
        return self._known[key]

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[Tensor]:
        """Add a node. Its outputs are taken to be as wide as its widest input."""
        tensors = [item if isinstance(item, Tensor) else self.constant(item) for item in inputs]
        names = [f"{operator}_{len(self.nodes)}_{place}" for place in range(count)]
        self.nodes.append(
            helper.make_node(operator, [t.name for t in tensors], names, **attributes)
        )
        return [Tensor(self, name, max(tensor.width for tensor in tensors)) for name in names]

    def joined(self, parts: list[Tensor]) -> Tensor:
        return self.add("Concat", *parts, axis=1).sized(sum(part.width for part in parts))

    def looked_up(self, table: ArrayLike, places: Tensor) -> Tensor:
        return self.add("Gather", np.asarray(table), places)

    def where(self, condition: Tensor, if_true: Any, if_false: Any) -> Tensor:
        return condition.where(if_true, if_false)

    def exp(self, x: Tensor) -> Tensor:
        return x.apply("Exp")

    def tanh(self, x: Tensor) -> Tensor:
        return x.apply("Tanh")

    def arcsinh(self, x: Tensor) -> Tensor:
        size = x.apply("Abs")  # Runtimes have Asinh for float32 alone.
        return x.apply("Sign") * (size + (size * size + 1).apply("Sqrt")).apply("Log")
