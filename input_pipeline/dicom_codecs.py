"""A pydicom decoding plugin for grey pictures, over imagecodecs.

pydicom's own plugins hold the interpreter's lock, so threads gain nothing with them, and their only
decoder for 12-bit JPEG is under the GPL. pydicom still sees to signs and unused bits afterwards.
"""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

_CODECS = {
    uid.JPEGBaseline8Bit: "jpeg8_decode",
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
    uid.JPEG2000Lossless: "jpeg2k_decode",
    uid.JPEG2000: "jpeg2k_decode",
}
PLUGIN = "chestxai"


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    if runner.samples_per_pixel != 1:
        raise NotImplementedError("colour is left to pydicom's own plugins")
    values = getattr(imagecodecs, _CODECS[runner.transfer_syntax])(encoded)
    if values.shape != (runner.rows, runner.columns):
        raise ValueError(f"the picture is {values.shape}, which is not what the header says")
    return values.astype(f"<{values.dtype.kind}{runner.bits_allocated // 8}").tobytes()


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
