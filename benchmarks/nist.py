"""NIST's certified regression problems, read from their .dat files."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin

DATA = Path(__file__).parents[2] / "shared" / "data"


def _rise(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def _chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def _decays(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def _peaks(b, x):
    first, second = exp(-(((x - b[3]) / b[4]) ** 2)), exp(-(((x - b[6]) / b[7]) ** 2))
    return b[0] * exp(-b[1] * x) + b[2] * first + b[5] * second


def _cubics(b, x):
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def _cycles(b, x):
    cycles = ((12, b[1], b[2]), b[3:6], b[6:9])
    return b[0] + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in cycles)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": _rise,
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": _peaks,
    "Gauss2": _peaks,
    "Gauss3": _peaks,
    "Hahn1": _cubics,
    "Kirby2": lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Lanczos1": _decays,
    "Lanczos2": _decays,
    "Lanczos3": _decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": _rise,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _cubics,
}
LINEAR = ("Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{k}" for k in range(1, 6)))


class Certified(NamedTuple):
    model: object  # f, or the matrix X
    y: np.ndarray
    x: np.ndarray
    std: np.ndarray
    starts: tuple = ()


def nonlinear(name, data=DATA):
    table, y, inputs = _read(data / "nist-nonlinear" / f"{name}.dat", r"b\d+ =(.*)")
    y, inputs = np.log(y) if name == "Nelson" else y, inputs.squeeze()  # Nelson's model is of log y
    return Certified(lambda b: MODELS[name](b, inputs), y, table[2], table[3], tuple(table[:2]))


def linear(name, data=DATA):
    (powers, x, std), y, inputs = _read(data / "nist-linear" / f"{name}.dat", r"B(\d+ +\S+ +\S+)")
    columns = inputs.T**powers if len(inputs) == 1 else np.column_stack([np.ones(len(y)), *inputs])
    return Certified(columns, y, x, std)


def digits(found, certified):
    """The fewest leading digits that agree, up to 15."""
    error = np.max(np.abs(np.asarray(found) / certified - 1))
    return float(-np.log10(np.clip(np.nan_to_num(error, nan=1.0), 1e-15, 1.0))) + 0.0


def _read(path, parameter_line):
    lines = path.read_text().splitlines()
    matches = (re.fullmatch(parameter_line, line.strip()) for line in lines[:60])
    table = np.array([match[1].split() for match in matches if match], dtype=float)
    columns = np.loadtxt(lines[60:]).T.copy()
    return table.T.copy(), columns[0], columns[1:]
