"""Angles as formulas in a patch's pixels and the weights, evaluated by NumPy or torch.

A formula is a number in a list of nodes. A node is ("pixel", i), ("weight", i), ("number", value),
or the name of a NumPy function followed by earlier nodes.
"""

from collections.abc import Sequence
from typing import Any

Node = tuple[Any, ...]
Sum = dict[tuple[int, int], float]  # (factor, feature) to coefficient; -1 stands for one
LEAVES = "pixel", "weight", "number"
COMPARISONS = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"
FUNCTIONS = (
    *("add", "subtract", "multiply", "divide", "power", "remainder", "negative", "absolute"),
    *("sqrt", "square", "exp", "expm1", "log", "log1p", "log2", "log10", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
    *("arcsinh", "arctanh", "deg2rad", "floor", "ceil", "rint", "sign", "maximum", "minimum"),
    *("where", *COMPARISONS),
)
IN_TORCH = {"power": "pow", "rint": "round", "equal": "eq"}
MAX_FEATURES = 4  # in a sum; a longer one is cheaper to add up first


class Unsupported(Exception):
    """The reason why a QNode cannot be compiled, which completes "because ..."."""


def evaluate(
    nodes: Sequence[Node], wanted: Sequence[int], pixels: Sequence[Any], weights: Any, xp: Any
) -> list[Any]:
    """Compute some formulas in the precision of ``weights``, with the library ``xp``."""
    needed = set(wanted)
    for i in reversed(range(len(nodes))):
        if i in needed and nodes[i][0] not in LEAVES:
            needed.update(nodes[i][1:])
    last_use = {a: i for i in sorted(needed) if nodes[i][0] not in LEAVES for a in nodes[i][1:]}

    def cast(value: Any, kind: Any = weights.dtype) -> Any:
        return value.to(kind) if hasattr(value, "to") else xp.asarray(value, dtype=kind)

    values: dict[int, Any] = {}
    for i in sorted(needed):
        name, *args = nodes[i]
        if name == "number":
            values[i] = xp.asarray(args[0], dtype=weights.dtype, device=weights.device)
        elif name in LEAVES:
            values[i] = cast((pixels if name == "pixel" else weights)[args[0]])
        else:
            operands = [values[a] for a in args]
            if name == "where":
                operands[0] = operands[0] != 0
            elif name in COMPARISONS and len(pixels) and pixels[0].dtype == xp.float32:
                # A float32 pixel of 0.2 is not above the threshold 0.2.
                operands = [cast(operand, xp.float32) for operand in operands]
            function: Any = IN_TORCH.get(name, name) if xp.__name__ == "torch" else name
            values[i] = cast(getattr(xp, function)(*operands))
            for a in set(args).difference(wanted):
                if last_use[a] == i:
                    del values[a]
    return [values[i] for i in wanted]


def as_sums(nodes: Sequence[Node]) -> list[Sum]:
    """Write each node as a sum of coefficient · factor · feature.

    A factor is a node that depends on the weights alone, and a feature one that depends on pixels.
    """
    sums: list[Sum] = []
    varies: list[bool] = []
    for i, (name, *args) in enumerate(nodes):
        varies.append(name == "pixel" or (name not in LEAVES and any(varies[a] for a in args)))
        if name in LEAVES:
            found = {(-1, -1): args[0]} if name == "number" else None
        else:
            found = _expanded(name, *(sums[a] for a in args))
        if found is None or sum(feature >= 0 for _, feature in found) > MAX_FEATURES:
            found = {(-1, i) if varies[i] else (i, -1): 1.0}
        sums.append(found)
    return sums


def _expanded(name: str, a: Sum, *others: Sum) -> Sum | None:
    if name == "negative":
        return {key: -value for key, value in a.items()}
    b = others[0] if others else {}
    if name in ("add", "subtract"):
        sign = 1 if name == "add" else -1
        return {key: a.get(key, 0) + sign * b.get(key, 0) for key in a | b}
    if name == "divide" and len(b) == 1 and b.get((-1, -1)):
        return {key: value / b[-1, -1] for key, value in a.items()}
    if name != "multiply":
        return None
    product: Sum = {}
    for (factor, feature), value in a.items():
        for (other_factor, other_feature), other in b.items():
            if min(factor, other_factor) >= 0 or min(feature, other_feature) >= 0:
                return None
            key = max(factor, other_factor), max(feature, other_feature)
            product[key] = product.get(key, 0) + value * other
    return product
