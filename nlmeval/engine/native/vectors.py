"""Arithmetic on WIDTH numbers at once, as LLVM instructions. Kernels and model equations share it.

The C library has no portable vector exp or log, and those two are most of the engine's work.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

from llvmlite import ir

from nlmeval.engine.native.frames import WIDTH

DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
TRUTHS = ir.VectorType(ir.IntType(1), WIDTH)

_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_LLVM_FUNCTIONS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil"}
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS  # adding it leaves the nearest integer in the low bits
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)  # its multiples are exact
_LN2_LOW = -4.2009150726810846e-11


@dataclass(frozen=True, eq=False)
class Vector:
    builder: Any
    value: Any

    def _of(self, value: Any) -> "Vector":
        return Vector(self.builder, value)

    def arithmetic(self, symbol: str, other: "Vector | float") -> "Vector":
        return self._of(getattr(self.builder, _ARITHMETIC[symbol])(self.value, _raw(other), flags=("contract",)))

    def __add__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("+", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("-", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("*", other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("/", other)

    def compare(self, symbol: str, other: "Vector | float") -> "Vector":
        """False where either side is NaN."""
        return self._of(self.builder.fcmp_ordered(symbol, self.value, _raw(other)))

    def either_is_nan(self, other: "Vector | float") -> "Vector":
        return self._of(self.builder.fcmp_unordered("uno", self.value, _raw(other)))

    def choose(self, yes: "Vector | float", no: "Vector | float") -> "Vector":
        return self._of(self.builder.select(self.value, _raw(yes), _raw(no)))

    def function(self, name: str) -> "Vector":
        if name in _LLVM_FUNCTIONS:
            return self._of(self._call(f"llvm.{_LLVM_FUNCTIONS[name]}.v{WIDTH}f64", self.value))
        if name in ("exp", "expm1", "log"):
            vector: Vector = getattr(self, name)()
            return vector
        result = self.value
        for lane in map(ir.IntType(32), range(WIDTH)):
            scalar = self._call({"gamma": "tgamma"}.get(name, name), self.builder.extract_element(self.value, lane))
            result = self.builder.insert_element(result, scalar, lane)
        return self._of(result)

    def _call(self, name: str, argument: Any) -> Any:
        module, signature = self.builder.module, ir.FunctionType(argument.type, [argument.type])
        return self.builder.call(module.globals.get(name) or ir.Function(module, signature, name), [argument])

    def _polynomial(self, coefficients: list[float]) -> "Vector":
        """Two interleaved Horner chains, which halves the wait for each product."""
        square = self * self
        even, odd = (
            reduce(lambda total, next_: total * square + next_, chain[-2::-1], self._of(_raw(chain[-1])))
            for chain in (coefficients[0::2], coefficients[1::2])
        )
        return odd * self + even

    def _reduced_exponential(self) -> tuple["Vector", "Vector"]:
        """2^k and exp(r) − 1, where x = k ln 2 + r."""
        bounded = self.compare("<", -708.0).choose(-708.0, self.compare(">", 709.0).choose(709.0, self))
        rounded = bounded * (1 / math.log(2)) + _ROUNDER
        k = rounded - _ROUNDER
        r = bounded - k * _LN2_HIGH - k * _LN2_LOW
        exponent = self.builder.add(self.builder.bitcast(rounded.value, INTEGERS), _integers(_EXPONENT_BIAS))
        scale = self._of(self.builder.bitcast(self.builder.shl(exponent, _integers(_MANTISSA_BITS)), DOUBLES))
        scale = self.compare("<", -708.0).choose(0.0, scale)
        return scale, r * r * r._polynomial([1 / math.factorial(n) for n in range(2, 14)]) + r

    def exp(self) -> "Vector":
        scale, rest = self._reduced_exponential()
        return self.compare(">", 709.0).choose(math.inf, scale * rest + scale)

    def expm1(self) -> "Vector":
        scale, rest = self._reduced_exponential()
        return self.compare(">", 709.0).choose(math.inf, scale * rest + (scale - 1.0))

    def log(self) -> "Vector":
        """k ln 2 + 2 atanh((m − 1) / (m + 1)), where x = 2^k m and m is within a factor √2 of 1."""
        build = self.builder
        subnormal = self.compare("<", 1e-300)
        normal = subnormal.choose(self * 2.0**64, self)
        lowest_mantissa = build.bitcast(_raw(math.sqrt(0.5)), INTEGERS)
        bits = build.bitcast(normal.value, INTEGERS)
        power = build.ashr(build.sub(bits, lowest_mantissa), _integers(_MANTISSA_BITS))
        m = self._of(build.bitcast(build.sub(bits, build.shl(power, _integers(_MANTISSA_BITS))), DOUBLES))
        k = self._of(build.sitofp(power, DOUBLES)) - subnormal.choose(64.0, 0.0)
        s = (m - 1.0) / (m + 1.0)
        result = s * (s * s)._polynomial([2 / (2 * n + 1) for n in range(11)]) + k * _LN2_LOW + k * _LN2_HIGH
        result = self.compare("<", math.inf).choose(result, self)
        return self.compare(">", 0.0).choose(result, self.compare("==", 0.0).choose(-math.inf, math.nan))

    def power(self, exponent: "Vector") -> "Vector":
        size = (self.function("abs").log() * exponent).exp()
        half = exponent * 0.5
        signed = half.compare("==", half.function("floor")).choose(size, size * -1.0)
        of_negative = exponent.compare("==", exponent.function("floor")).choose(signed, math.nan)
        return exponent.compare("==", 0.0).choose(1.0, self.compare("<", 0.0).choose(of_negative, size))


def constant(builder: Any, number: float) -> Vector:
    return Vector(builder, _raw(number))


def _raw(operand: Vector | float) -> Any:
    return operand.value if isinstance(operand, Vector) else ir.Constant(DOUBLES, [operand] * WIDTH)


def _integers(number: int) -> Any:
    return ir.Constant(INTEGERS, [number] * WIDTH)
