"""Finds lost H.264 pictures. FFmpeg paints over them without a word, and recorders do drop some."""

import re

# The profiles whose parameters name a chroma format.
_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_UNIT = re.compile(b"\x00\x00\x01(?=(.{1,24}))", re.DOTALL)
_SLICE, _IDR_SLICE, _SEQUENCE_PARAMETERS = 1, 5, 7


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._left = "".join(f"{byte:08b}" for byte in data.replace(b"\0\0\3", b"\0\0"))

    def number(self, bits: int) -> int:
        taken, self._left = self._left[:bits], self._left[bits:]
        return int(taken or "0", 2)

    def golomb(self) -> int:
        return self.number(2 * self._left.find("1") + 1) - 1


def _counter_bits(parameters: _Bits) -> int | None:
    """The width of `frame_num`, unless colour planes or scaling lists make it hard to find."""
    profile = parameters.number(24) >> 16
    parameters.golomb()
    if profile in _HIGH_PROFILES:
        if parameters.golomb() == 3 and parameters.number(1):
            return None
        parameters.golomb()
        parameters.golomb()
        if parameters.number(2) & 1:
            return None
    return bits if 4 <= (bits := parameters.golomb() + 4) <= 16 else None


class Continuity:
    """Follows `frame_num`, which counts the pictures that others refer to."""

    def __init__(self) -> None:
        self._bits: int | None = None
        self._last = 0

    def follows(self, data: bytes, is_keyframe: bool) -> bool:
        for unit in _UNIT.finditer(data):
            kind, is_reference, fields = unit[1][0] & 31, unit[1][0] >> 5, _Bits(unit[1][1:])
            if kind == _SEQUENCE_PARAMETERS:
                self._bits = _counter_bits(fields)
            elif kind in (_SLICE, _IDR_SLICE) and self._bits:
                for _ in ("first macroblock", "slice type", "picture parameters"):
                    fields.golomb()
                number = fields.number(self._bits)
                step = (number - self._last) % (1 << self._bits)
                if is_reference or is_keyframe:
                    self._last = number
                return is_keyframe or step <= 1
        return True
