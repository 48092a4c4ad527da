"""Errors that a user can act on."""

import re


class UserError(Exception):
    """Bad config, file or usage. The command prints the message and exits 2."""


class ModelError(UserError):
    """A model cannot be loaded or gave an unusable answer. `key` is the setting to look at."""

    def __init__(self, message: str, key: str = "path") -> None:
        super().__init__(message)
        self.key = key


class UnreachableError(Exception):
    """The service cannot be reached. The command prints the message and exits 1."""


class NotRunningError(UnreachableError):
    """Nothing listens on its socket."""


class NoAnswerError(UnreachableError):
    """It may well be running, and hold the cameras."""


class PinMismatchError(ModelError):
    """A model is not the one that was pinned."""

    def __init__(self, message: str, what: str, expected: object, actual: object) -> None:
        keys = {"input_size": "input_size", "labels_sha256": "labels", "module_sha256": "detector"}
        super().__init__(message, keys.get(what, "path"))
        self.mismatch = {"what": what, "expected": expected, "actual": actual}


class RuntimeFailure(ModelError):
    """onnxruntime could not open or run the model. Another provider may manage."""


def runtime_message(error: Exception) -> str:
    """onnxruntime's own words, without its status prefix."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?", "", str(error))
    text = " ".join(text.split())
    return text if len(text) <= 500 else f"{text[:150]} ... {text[-345:]}"
