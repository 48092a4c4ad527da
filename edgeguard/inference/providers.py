"""Open an onnxruntime session on the provider asked for, and never quietly on another."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import onnxruntime

from edgeguard.errors import ModelError
from edgeguard.modelfile import model_sha256, side_files
from edgeguard.modelspec import ModelSpec

T = TypeVar("T")

# Best first.
PROVIDERS = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
LOG_FATAL_ONLY = 4  # Errors come back as exceptions, and are reported from there.


class RuntimeFailure(ModelError):
    """onnxruntime could not open or run the model. Another provider may manage."""


class Opened(NamedTuple):
    session: Any
    provider: str
    fallback: str | None


def on_best_provider(spec: ModelSpec, path: Path, build: Callable[[Opened], T]) -> T:
    """Call `build` with a session. It should run the model once: TensorRT only fails then."""
    _check_readable(path)
    installed = [name for name, full in PROVIDERS.items() if full in onnxruntime.get_available_providers()]
    if spec.provider != "auto" and spec.provider not in installed:
        raise ModelError(
            f"the {spec.provider} provider is not in this onnxruntime {onnxruntime.__version__}, "
            f"which has: {', '.join(installed)}",
            "provider",
        )
    failures: list[str] = []
    for provider in installed if spec.provider == "auto" else [spec.provider]:
        if provider == "cpu":
            break
        try:
            return build(
                Opened(_open(spec, path, provider, installed), provider, "; ".join(failures) or None)
            )
        except RuntimeFailure as error:
            failures.append(f"{provider} failed: {error}")
    # Even where a GPU is demanded, only the CPU can show whether the file or the provider is at fault.
    on_cpu = build(Opened(_open(spec, path, "cpu", installed), "cpu", "; ".join(failures) or None))
    if spec.provider not in ("auto", "cpu"):
        raise ModelError(failures[0], "provider")
    return on_cpu


def runtime_message(error: Exception) -> str:
    """onnxruntime's own words, without its status prefix."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?", "", str(error))
    text = " ".join(text.split())
    return text if len(text) <= 500 else f"{text[:150]} ... {text[-345:]}"


def _check_readable(path: Path) -> None:
    try:
        if not path.is_file():
            raise ModelError("it is not a file" if path.exists() else "the file does not exist")
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise ModelError(f"the file cannot be read: {error.strerror}") from error
    if not start:
        raise ModelError("the file is empty")
    if start.startswith(b"PK\x03\x04"):
        raise ModelError("this is a zip archive, such as a PyTorch checkpoint; export the model to ONNX")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError("this is a Git LFS pointer, not the model; run `git lfs pull`")


def _open(spec: ModelSpec, path: Path, provider: str, installed: list[str]) -> Any:
    # Operators that a provider lacks go to those after it.
    chain = installed[installed.index(provider) :]
    providers = [(PROVIDERS[name], _provider_options(spec, path, name)) for name in chain]
    try:
        session = onnxruntime.InferenceSession(
            str(path), _session_options(spec, provider), providers=providers, enable_fallback=False
        )
    except Exception as error:  # onnxruntime's exceptions share no narrower base.
        raise RuntimeFailure(_why_not_opened(path, error)) from error
    session.disable_fallback()
    if (actual := session.get_providers()[0]) != PROVIDERS[provider]:
        raise RuntimeFailure(
            f"onnxruntime could not start it and fell back to {actual}; check the GPU's driver and libraries"
        )
    return session


def _why_not_opened(path: Path, error: Exception) -> str:
    if "Protobuf parsing failed" in str(error):
        return "this is not an ONNX model, or the file is cut short or damaged"
    if missing := [str(file) for file in side_files(path) if not file.is_file()]:
        return f"its weights are in a side file that is missing: {', '.join(missing[:5])}"
    return f"onnxruntime cannot load it: {runtime_message(error)}"


def _session_options(spec: ModelSpec, provider: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = LOG_FATAL_ONLY
    # A memory pattern is one more block beside those of the first run: 20 MiB for yolov8n, and no faster.
    options.enable_mem_pattern = False
    options.intra_op_num_threads = spec.threads or 0
    # On the CPU, threads that stay awake between layers are faster. Between frames they always sleep.
    options.add_session_config_entry("session.intra_op.allow_spinning", "1" if provider == "cpu" else "0")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    return options


def _provider_options(spec: ModelSpec, path: Path, provider: str) -> dict[str, str]:
    if provider != "tensorrt" or spec.engine_cache_dir is None:
        return {}
    try:
        # TensorRT's own cache key leaves out the weights, so a retrained model would get the old engine.
        folder = spec.engine_cache_dir / f"{model_sha256(path)[:16]}-onnxruntime-{onnxruntime.__version__}"
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RuntimeFailure(f"its engine cache cannot be made: {error}") from error
    return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
