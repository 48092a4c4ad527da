"""A failure of onnxruntime itself, as opposed to a model that runs but is unfit."""

import re

from edgeguard.errors import ModelError


class RuntimeFailure(ModelError):
    """onnxruntime could not open or run the model. Another provider may manage."""


def runtime_message(error: Exception) -> str:
    """onnxruntime's own words, without its status prefix."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?", "", str(error))
    text = " ".join(text.split())
    return text if len(text) <= 500 else f"{text[:150]} ... {text[-345:]}"
