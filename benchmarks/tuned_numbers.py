"""How many numbers in the estimation code were chosen by someone: thresholds, priors, tolerances and counts of tries.

Each literal counts where it stands, so a value that is named once and used thrice counts once. These do not count:

- indices, shapes, powers, bit masks, look-up tables, fixed poses, and anything in a message;
- 0, guards against dividing by it, units of angle, and constants of mathematics, which have many digits;
- closed forms, halving, and a count that is compared with a dimension or with 0.5;
- the other small numbers of algebra, unless they are named, limit a loop, or are in an inequality or a bound;
- 1, unless it is named.

`python -m benchmarks.tuned_numbers [TREE]` lists them, for this tree or for a checkout of any release.
"""

import ast
import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

_FIRST_JOBS = (  # poses, calibrations, rigs, bundles and tracks: where they are, and where the first release had them
    "pnp/ adjustment/ inference/ tasks/calibration/ tasks/rig/ tasks/bundle/ tasks/tracking/ tasks/solve.py "
    "tasks/circles.py tasks/lens_check.py geometry/triangulation.py geometry/comparison.py geometry/nearest_lens.py "
    "scene/constraints.py scene/inputs.py scene/names.py scene/writer.py "
    "fitting/ tracking/ engine/statistics.py"
)
_OTHER_JOBS = "tasks/ two_view/"
_NOT_ESTIMATION = ("kernels/layout.py", "pose/layout.py", "warm_up.py")

_SMALL, _DIMENSIONS = {0.5, 2, 3, 4, 6, 7, 12, 18}, {2, 3, 4, 6, 7}
_STRUCTURE = re.compile(
    r"zeros|ones|empty|eye|reshape|dtype|split|pad|repeat|tile|\w+_at|store_\w+|listed|round|pow|blank|Pose|Camera"
)
_CLOSED_FORMS = re.compile(r"\w+_quantile|f_score|log_beta_tail|_simple_root")
_BOUNDS = re.compile(r"f?(min|max)(imum)?|clip")
_INDICES = re.compile(r"\(0, 1\b[\d, ]*\)|\((-\d, )+-1\)|range\(.*\)|-1\.0")


class Number(NamedTuple):
    path: str
    line: int
    value: float
    names: tuple[str, ...]  # of the constants that its statement defines


def _called(node):
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _is_structure(node, child):
    match node:
        case ast.Subscript():
            return child is node.slice
        case ast.BinOp(op=ast.Pow()) | ast.BinOp(op=ast.Div() | ast.FloorDiv(), right=ast.Constant(value=2)):
            return child is node.right
        case ast.BinOp(op=ast.Div(), left=ast.Constant(), right=ast.Constant()):  # a fraction is one number
            return child is node.left
        case (
            ast.BinOp(op=ast.LShift() | ast.RShift() | ast.BitAnd())
            | ast.Dict(keys=[ast.Constant(value=int()), *_])
        ):
            return True
        case ast.Compare(ops=[ast.Eq() | ast.NotEq() | ast.NotIn()]) | ast.keyword(arg="axis"):
            return True
        case ast.Compare(comparators=[ast.Constant(value=0.5)]):
            return bool(re.search(r"(dof|freedom|count)\W*$", ast.unparse(node.left)))
        case ast.Compare():
            return isinstance(child, ast.Constant) and type(child.value) is int and child.value in _DIMENSIONS
        case ast.Call():
            return child is not node.func and bool(_STRUCTURE.fullmatch(_called(node)))
    return False


def _limits_a_loop(node, child):
    return isinstance(node, ast.For) and child is node.iter and ast.unparse(node.target).endswith("_")


def _literals(node, decides=False, is_structure=False):
    """An inequality counts wherever it stands, as in a mask that is an index."""
    if isinstance(node, ast.JoinedStr) or (
        isinstance(node, ast.FunctionDef) and _CLOSED_FORMS.fullmatch(node.name)
    ):
        return
    if isinstance(node, ast.Constant) and type(node.value) in (int, float) and not is_structure:
        yield node, decides
    is_structure &= not isinstance(node, ast.Compare)
    decides |= isinstance(node, ast.Compare) or bool(_BOUNDS.fullmatch(_called(node)))
    for child in ast.iter_child_nodes(node):
        yield from _literals(
            child, decides or _limits_a_loop(node, child), is_structure or _is_structure(node, child)
        )


def _in_file(root, path):
    for statement in ast.parse((root / path).read_text()).body:
        names = ()
        if isinstance(statement, ast.Assign):
            if _INDICES.fullmatch(ast.unparse(statement.value)):
                continue
            names = tuple(re.findall(r"\w+", ast.unparse(statement.targets[0])))
        for literal, decides in _literals(statement):
            value = float(literal.value)
            is_chosen = (
                1e-20 < value < 1e20 and value not in (90, 180, 360) and float(f"{value:.5g}") == value
            )
            if is_chosen and (names or (value != 1 and (decides or value not in _SMALL))):
                yield Number(path, literal.lineno, value, names)


def _paths(root, places):
    paths = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py"))
    return [
        path
        for path in paths
        if path.startswith(tuple(places.split())) and not path.endswith(_NOT_ESTIMATION)
    ]


def numbers_in(tree):
    """Those of the first jobs, and those that only other jobs use."""
    root = tree / "posefit"
    first = _paths(root, _FIRST_JOBS)
    other = [path for path in _paths(root, _OTHER_JOBS) if path not in first]
    mentions = Counter(word for path in first for word in re.findall(r"\w+", (root / path).read_text()))
    of_first, of_other = [], [number for path in other for number in _in_file(root, path)]
    for number in (number for path in first for number in _in_file(root, path)):
        is_unused = number.path.endswith("thresholds.py") and all(
            mentions[name] == 1 for name in number.names
        )
        (of_other if is_unused else of_first).append(number)
    return of_first, of_other


def tuned_numbers(tree=Path(__file__).parents[1]):
    """the count of thresholds, priors, tolerances and limits in the estimation code"""
    first, other = numbers_in(tree)
    print(f"  poses, calibrations, rigs, bundles and tracks {len(first):5}\n  the other jobs {len(other):36}")


if __name__ == "__main__":
    tree = Path(sys.argv[1] if sys.argv[1:] else ".")
    for number in numbers_in(tree)[0]:
        line = (tree / "posefit" / number.path).read_text().splitlines()[number.line - 1]
        print(f"{number.path}:{number.line}: {number.value:g}    {line.strip()}")
    tuned_numbers(tree)
