"""The pool of functions for the assignment on rules. Each is a form, filled in with random curves."""

import re
from random import Random
from typing import NamedTuple

# A curve of u and its slope, with a constant C.
CURVES = [
    ("np.tanh(C * u)", "C * (1 - np.tanh(C * u) ** 2)"),
    ("np.sin(C * u)", "C * np.cos(C * u)"),
    ("np.cos(C * u)", "-C * np.sin(C * u)"),
    ("np.exp(-C * u**2)", "-2 * C * u * np.exp(-C * u**2)"),
    ("np.log(C + u**2)", "2 * u / (C + u**2)"),
    ("np.sqrt(C + u**2)", "u / np.sqrt(C + u**2)"),
    ("np.arctan(C * u)", "C / (1 + (C * u) ** 2)"),
    ("np.log(C + np.exp(u))", "np.exp(u) / (C + np.exp(u))"),
]
CONSTANTS = [tenths / 10 for tenths in range(3, 30) if tenths != 10]


class Form(NamedTuple):
    """In the code, G(v) and H(v) stand for two curves, and dG(v) and dH(v) for their slopes."""

    inputs: str
    forward: str  # its last line sets y
    backward: str


ELEMENTWISE = [
    Form("x", "y = G(x) * H(x)", "return (dy * (dG(x) * H(x) + G(x) * dH(x)),)"),
    Form("x", "u = G(x)\ny = H(u)", "return (dy * dH(u) * dG(x),)"),
    Form("x", "y = x * G(x) - H(x)", "return (dy * (G(x) + x * dG(x) - dH(x)),)"),
    Form("x", "u = x * G(x)\ny = H(u)", "return (dy * dH(u) * (G(x) + x * dG(x)),)"),
]

REARRANGING = [
    Form("x", "u = x.transpose(1, 2, 0)\ny = G(u)", "return ((dy * dG(u)).transpose(2, 0, 1),)"),
    Form("x", "u = x.transpose(2, 0, 1)\ny = G(u)", "return ((dy * dG(u)).transpose(1, 2, 0),)"),
    Form("x", "u = np.roll(x, 1, axis=AXIS)\ny = G(u)", "return (np.roll(dy * dG(u), -1, axis=AXIS),)"),
    Form(
        "x",
        "u = np.cumsum(x, axis=AXIS)\ny = G(u)",
        "du = dy * dG(u)\nreturn (np.flip(np.cumsum(np.flip(du, AXIS), AXIS), AXIS),)",
    ),
    Form(
        "x",
        "u = x[1:] - x[:-1]\ny = G(u)",
        "du, dx = dy * dG(u), np.zeros_like(x)\ndx[1:] += du\ndx[:-1] -= du\nreturn (dx,)",
    ),
]

REDUCING = [
    Form("x", "y = G(x).mean(axis=AXIS)", "return (np.expand_dims(dy, AXIS) * dG(x) / x.shape[AXIS],)"),
    Form("x", "u = G(x).sum(axis=AXIS)\ny = H(u)", "return (np.expand_dims(dy * dH(u), AXIS) * dG(x),)"),
    Form(
        "x",
        "u = x - x.mean(axis=AXIS, keepdims=True)\ny = G(u)",
        "du = dy * dG(u)\nreturn (du - du.mean(axis=AXIS, keepdims=True),)",
    ),
    Form(
        "x",
        "y = x * G(x).sum(axis=AXIS, keepdims=True)",
        "total = G(x).sum(axis=AXIS, keepdims=True)\n"
        "return (dy * total + (dy * x).sum(axis=AXIS, keepdims=True) * dG(x),)",
    ),
]

_UNBROADCAST = """
def summed_to(shape, d):
    d = np.sum(d, axis=tuple(range(np.ndim(d) - len(shape))))
    return np.sum(d, axis=tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True)

return summed_to(a.shape, da), summed_to(b.shape, db)"""

BROADCASTING = [
    Form("a, b", "y = G(a) * H(b)", "da, db = dy * dG(a) * H(b), dy * G(a) * dH(b)\n" + _UNBROADCAST),
    Form("a, b", "y = a * G(b) + H(a)", "da, db = dy * (G(b) + dH(a)), dy * a * dG(b)\n" + _UNBROADCAST),
    Form("a, b", "u = a * b\ny = G(u)", "da, db = dy * dG(u) * b, dy * dG(u) * a\n" + _UNBROADCAST),
    Form(
        "a, b",
        "u = a - b\ny = b * G(u)",
        "da, db = dy * b * dG(u), dy * (G(u) - b * dG(u))\n" + _UNBROADCAST,
    ),
]

# With each form, the shapes of its inputs in terms of three sizes.
MULTIPLYING = [
    (Form("x, w", "u = x @ w.T\ny = G(u)", "du = dy * dG(u)\nreturn du @ w, du.T @ x"), ("ij", "kj")),
    (Form("x, w", "u = x.T @ w\ny = G(u)", "du = dy * dG(u)\nreturn w @ du.T, x @ du"), ("ij", "ik")),
    (Form("x, w", "y = G(x) @ w", "return (dy @ w.T) * dG(x), G(x).T @ dy"), ("ij", "jk")),
    (Form("x, w", "y = x @ G(w).T", "return dy @ G(w), (dy.T @ x) * dG(w)"), ("ij", "kj")),
]

_SCATTER = "dtable = np.zeros_like(table)\nnp.add.at(dtable, {}, {})\nreturn dtable, None"

INDEXING = [
    Form("table, index", "u = table[index]\ny = G(u)", _SCATTER.format("index", "dy * dG(u)")),
    Form("table, index", "u = table[:, index]\ny = G(u)", _SCATTER.format("np.s_[:, index]", "dy * dG(u)")),
    Form(
        "table, index", "u = table[index, index]\ny = G(u)", _SCATTER.format("(index, index)", "dy * dG(u)")
    ),
    Form(
        "table, index",
        "u = table[index].sum(axis=0)\ny = G(u)",
        _SCATTER.format("index", "np.broadcast_to(dy * dG(u), table[index].shape)"),
    ),
]


def filled_in(form: Form, random: Random) -> Form:
    """`form` as plain NumPy code."""
    pieces = {}
    for name, (curve, slope) in zip("GH", random.sample(CURVES, 2), strict=True):
        constant = str(random.choice(CONSTANTS))
        pieces[name] = curve.replace("C", constant)
        pieces["d" + name] = f"({slope.replace('C', constant)})"
    axis = str(random.randrange(3))

    def piece(match: re.Match[str]) -> str:
        return re.sub(r"\bu\b", match[2], pieces[match[1]])

    return Form(*(re.sub(r"\b(d?[GH])\((\w)\)", piece, code).replace("AXIS", axis) for code in form))
