"""Arithmetic on WIDTH numbers at once, as LLVM instructions. Kernels and model equations share it.

The C library has no portable vector exp or log, and those two are most of the engine's work.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from llvmlite import ir

from nlmeval.engine.native.frames import WIDTH

DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
TRUTHS = ir.VectorType(ir.IntType(1), WIDTH)

ALIGNMENT = 8  # bytes: NumPy aligns an array for its elements, not for whole vectors

_CONSTANTS_KEPT = 256
_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_LLVM_FUNCTIONS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil"}
_C_NAMES = {"gamma": "tgamma"}  # where the C library's name is not ours

# The layout of an IEEE 754 double.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS  # adding it leaves the nearest integer in the low bits

# ln 2 in two parts. The first has few enough bits for its multiples to be exact.
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LN2_LOW = -4.2009150726810846e-11

# Here the bits of exp's power of two come out as those of 0 and of infinity.
_LOWEST_EXPONENT = -709.0
_HIGHEST_EXPONENT = 710.0
# Near and below the smallest normal double, log first multiplies its argument by a power of two.
_NEARLY_SUBNORMAL = 1e-300
_SUBNORMAL_SHIFT = 64.0

# Each series has the terms that double precision needs on its reduced range.
_EXP_SERIES = [1 / math.factorial(n) for n in range(2, 14)]  # (exp(r) − 1 − r) / r², in powers of r
_LOG_SERIES = [2 / (2 * n + 1) for n in range(11)]  # 2 atanh(s) / s, in powers of s²


@dataclass(frozen=True, eq=False)
class Vector:
    """WIDTH numbers or truth values in LLVM. Operating on them adds instructions through the builder."""

    builder: Any
    value: Any

    def _of(self, value: Any) -> "Vector":
        return Vector(self.builder, value)

    def arithmetic(self, symbol: str, other: "Vector | float") -> "Vector":
        """Apply +, -, * or /. LLVM may fuse a product and a sum into one instruction."""
        instruction = getattr(self.builder, _ARITHMETIC[symbol])
        return self._of(instruction(self.value, _raw(other), flags=("contract",)))

    def __add__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("+", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("-", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("*", other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self.arithmetic("/", other)

    def __neg__(self) -> "Vector":
        return self * -1.0

    def __and__(self, other: "Vector") -> "Vector":
        return self._of(self.builder.and_(self.value, other.value))

    def __or__(self, other: "Vector") -> "Vector":
        return self._of(self.builder.or_(self.value, other.value))

    def __invert__(self) -> "Vector":
        return self._of(self.builder.not_(self.value))

    def least(self, other: "Vector | float") -> "Vector":
        """Take the smaller of the two in each lane, or the one that is not NaN."""
        return self._of(self._call(f"llvm.minnum.v{WIDTH}f64", self.value, _raw(other)))

    def greatest(self, other: "Vector | float") -> "Vector":
        """Take the larger of the two in each lane, or the one that is not NaN."""
        return self._of(self._call(f"llvm.maxnum.v{WIDTH}f64", self.value, _raw(other)))

    def compare(self, symbol: str, other: "Vector | float") -> "Vector":
        """Compare lane by lane. The result is false where either side is NaN."""
        return self._of(self.builder.fcmp_ordered(symbol, self.value, _raw(other)))

    def either_is_nan(self, other: "Vector | float") -> "Vector":
        """Mark the lanes in which either side is NaN."""
        return self._of(self.builder.fcmp_unordered("uno", self.value, _raw(other)))

    def any_lane(self) -> "Vector":
        """Reduce this mask to a single truth value."""
        bits = self.builder.bitcast(self.value, ir.IntType(WIDTH))
        return self._of(self.builder.icmp_unsigned("!=", bits, bits.type(0)))

    def choose(self, yes: "Vector | float", no: "Vector | float") -> "Vector":
        """Take `yes` in the lanes where this mask is true, and `no` in the others."""
        return self._of(self.builder.select(self.value, _raw(yes), _raw(no)))

    def function(self, name: str) -> "Vector":
        """Apply a function by name: LLVM's, one of those below, or else the C library's to each lane in turn."""
        if name in _LLVM_FUNCTIONS:
            return self._of(self._call(f"llvm.{_LLVM_FUNCTIONS[name]}.v{WIDTH}f64", self.value))
        if name in ("exp", "expm1", "log"):
            return self._of(self.builder.call(_own_function(self.builder.module, name), [self.value]))
        result = self.value
        for lane in map(ir.IntType(32), range(WIDTH)):
            scalar = self._call(_C_NAMES.get(name, name), self.builder.extract_element(self.value, lane))
            result = self.builder.insert_element(result, scalar, lane)
        return self._of(result)

    def _call(self, name: str, *arguments: Any) -> Any:
        module = self.builder.module
        signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self.builder.call(function, arguments)

    def polynomial(self, coefficients: list[float]) -> "Vector":
        """Evaluate a polynomial, given from its lowest power up.

        This is Estrin's scheme: it joins neighbouring terms in pairs, so the processor can work on many at once.
        """
        terms = [constant(self.builder, coefficient) for coefficient in coefficients]
        power = self
        while len(terms) > 1:
            pairs = [terms[i + 1] * power + terms[i] for i in range(0, len(terms) - 1, 2)]
            terms = pairs + terms[2 * len(pairs) :]
            power = power * power
        return terms[0]

    def _reduced_exponential(self) -> tuple["Vector", "Vector"]:
        """Return 2^k and exp(r) − 1, where x = k ln 2 + r and |r| ≤ ln 2 / 2.

        The reduction is that of Cody and Waite, Software Manual for the Elementary Functions (1980).
        """
        builder = self.builder
        capped = self.compare(">", _HIGHEST_EXPONENT).choose(_HIGHEST_EXPONENT, self)
        bounded = capped.compare("<", _LOWEST_EXPONENT).choose(_LOWEST_EXPONENT, capped)
        rounded = bounded * (1 / math.log(2)) + _ROUNDER
        k = rounded - _ROUNDER
        r = bounded - k * _LN2_HIGH - k * _LN2_LOW
        # 2^k is made by writing k into the exponent's bits.
        exponent = builder.add(builder.bitcast(rounded.value, INTEGERS), _integers(_EXPONENT_BIAS))
        scale = self._of(builder.bitcast(builder.shl(exponent, _integers(_MANTISSA_BITS)), DOUBLES))
        return scale, r * r * r.polynomial(_EXP_SERIES) + r

    def exp(self) -> "Vector":
        """Return exp(x)."""
        scale, rest = self._reduced_exponential()
        return scale * (rest + 1.0)

    def expm1(self) -> "Vector":
        """Return exp(x) − 1, to full precision also near 0."""
        scale, rest = self._reduced_exponential()
        return scale.compare("==", math.inf).choose(math.inf, scale * rest + (scale - 1.0))

    def log(self) -> "Vector":
        """Return log x = k ln 2 + 2 atanh((m − 1) / (m + 1)), where x = 2^k m and m is within a factor √2 of 1.

        The series is in Abramowitz and Stegun, §4.1.
        """
        builder = self.builder
        subnormal = self.compare("<", _NEARLY_SUBNORMAL)
        normal = subnormal.choose(self * 2.0**_SUBNORMAL_SHIFT, self)
        # Subtracting the bits of √½ leaves k in the exponent's place.
        lowest_mantissa = builder.bitcast(_raw(math.sqrt(0.5)), INTEGERS)
        bits = builder.bitcast(normal.value, INTEGERS)
        power = builder.ashr(builder.sub(bits, lowest_mantissa), _integers(_MANTISSA_BITS))
        mantissa_bits = builder.sub(bits, builder.shl(power, _integers(_MANTISSA_BITS)))
        m = self._of(builder.bitcast(mantissa_bits, DOUBLES))
        k = self._of(builder.sitofp(power, DOUBLES)) - subnormal.choose(_SUBNORMAL_SHIFT, 0.0)
        s = (m - 1.0) / (m + 1.0)
        of_finite = s * (s * s).polynomial(_LOG_SERIES) + k * _LN2_LOW + k * _LN2_HIGH
        of_positive = self.compare("<", math.inf).choose(of_finite, self)
        is_positive = self.compare(">", 0.0)
        of_the_rest = self.compare("==", 0.0).choose(-math.inf, math.nan)
        return is_positive.choose(of_positive, of_the_rest)

    def power(self, exponent: "Vector") -> "Vector":
        """Return x^y as exp(y log |x|). A negative x needs a whole y, and x^0 is 1 for any x."""
        size = (self.function("abs").function("log") * exponent).function("exp")
        is_even = (exponent * 0.5).is_whole()
        signed = is_even.choose(size, size * -1.0)
        of_negative = exponent.is_whole().choose(signed, math.nan)
        result = self.compare("<", 0.0).choose(of_negative, size)
        return exponent.compare("==", 0.0).choose(1.0, result)

    def is_whole(self) -> "Vector":
        """Mark the lanes that hold a whole number."""
        return self.compare("==", self.function("floor"))


def _own_function(module: Any, name: str) -> Any:
    """Return a method of Vector as a function of the module. Writing it out at every use would double compile times."""
    symbol = f"vector.{name}"
    if symbol not in module.globals:
        function = ir.Function(module, ir.FunctionType(DOUBLES, [DOUBLES]), symbol)
        function.attributes.add("inlinehint")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(getattr(Vector(builder, function.args[0]), name)().value)
    return module.globals[symbol]


def constant(builder: Any, number: float) -> Vector:
    """Return the same number in every lane."""
    return Vector(builder, _raw(number))


def _raw(operand: Vector | float) -> Any:
    return operand.value if isinstance(operand, Vector) else _doubles(float(operand).hex())


@lru_cache(maxsize=_CONSTANTS_KEPT)
def _doubles(number: str) -> Any:
    """A constant keeps its text, which is slow to make. The key is in hexadecimal, where 0 and −0 differ."""
    return ir.Constant(DOUBLES, [float.fromhex(number)] * WIDTH)


def _integers(number: int) -> Any:
    return ir.Constant(INTEGERS, [number] * WIDTH)
