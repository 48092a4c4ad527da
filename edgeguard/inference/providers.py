"""Open an onnxruntime session on the provider asked for, and never quietly on another."""

import os
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import onnxruntime

from edgeguard.errors import ModelError, RuntimeFailure, runtime_message
from edgeguard.inference.detector import Detector
from edgeguard.inference.engines import EngineCache
from edgeguard.inference.node_places import count_nodes, node_places, notes_on_places
from edgeguard.inference.optimised import optimised_graph
from edgeguard.modelfile import side_files
from edgeguard.modelspec import ModelSpec

T = TypeVar("T", bound=Detector)

# Best first.
PROVIDERS = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
LOG_FATAL_ONLY = 4  # Errors come back as exceptions, and are reported from there.
# A transformer's layer normalisation overflows in half precision, so it stays in full.
_HALF_PRECISION = {"trt_fp16_enable": "True", "trt_layer_norm_fp32_fallback": "True"}
_NAMES = {"cudart": "cuda", "cudnn": "cudnn", "nvinfer": "tensorrt"}
# The kernel lists a library under its real name, which holds the whole version.
_MAPPED = re.compile(rb"/lib(cudart|cudnn|nvinfer)\.so\.(\d[\d.]*)")


class Opened(NamedTuple):
    session: Any
    provider: str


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
            # Operators that a provider lacks go to those after it.
            on_gpu = _on_gpu(spec, path, installed[installed.index(provider) :], build)
        except RuntimeFailure as error:
            failures.append(f"{provider} failed: {error}")
        else:
            on_gpu.info = replace(on_gpu.info, fallback="; ".join(failures) or None)
            return on_gpu
    # Even where a GPU is demanded, only the CPU can show whether the file or the provider is at fault.
    on_cpu = build(_open_on_cpu(spec, path))
    if spec.provider not in ("auto", "cpu"):
        raise ModelError(failures[0], "provider")
    notes = on_cpu.info.notes + notes_on_places(spec, "cpu", [])
    on_cpu.info = replace(on_cpu.info, fallback="; ".join(failures) or None, notes=notes)
    return on_cpu


def _open_on_cpu(spec: ModelSpec, path: Path) -> Opened:
    def write(file: Path) -> None:
        """Such a session keeps a second copy of the weights, so it is not the one that is used."""
        options = _session_options(spec, "cpu")
        options.optimized_model_filepath = str(file)
        _open(path, options, ["cpu"], {})

    root = spec.engine_cache_dir
    if root is not None and (optimised := optimised_graph(root, path, onnxruntime.__version__, write)):
        options = _session_options(spec, "cpu")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with suppress(RuntimeFailure):  # Only the model's own file can show that it is at fault.
            return _open(optimised, options, ["cpu"], {})
    return _open(path, _session_options(spec, "cpu"), ["cpu"], {})


def _on_gpu(spec: ModelSpec, path: Path, chain: list[str], build: Callable[[Opened], T]) -> T:
    tensorrt = _HALF_PRECISION if spec.precision == "fp16" else {}
    try:
        if chain[0] != "tensorrt" or spec.engine_cache_dir is None:
            return _profiled(spec, path, chain, tensorrt, build)
        cache = EngineCache(spec.engine_cache_dir, spec, path, onnxruntime.__version__)
        return cache.load(lambda: _profiled(spec, path, chain, tensorrt | cache.provider_options, build))
    except OSError as error:
        raise RuntimeFailure(f"its engine cache or its profile cannot be written: {error}") from error


def _profiled(
    spec: ModelSpec, path: Path, chain: list[str], tensorrt: Mapping[str, str], build: Callable[[Opened], T]
) -> T:
    """The runs at load are profiled, to see where the nodes really run."""
    provider, options = chain[0], _session_options(spec, chain[0])
    with tempfile.TemporaryDirectory(prefix="edgeguard-profile-") as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/load"
        opened = _open(path, options, chain, tensorrt)
        detector = build(opened)
        places = node_places(opened.session)
    nodes = count_nodes(places)
    if nodes and provider not in nodes:
        raise RuntimeFailure(f"it started, but left every node of this model to {' and '.join(nodes)}")
    notes = detector.info.notes + notes_on_places(spec, provider, places)
    detector.info = replace(detector.info, nodes=nodes, notes=notes)
    return detector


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


def _open(path: Path, options: Any, chain: list[str], tensorrt: Mapping[str, str]) -> Opened:
    provider = chain[0]
    providers = [(PROVIDERS[name], dict(tensorrt) if name == "tensorrt" else {}) for name in chain]
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's exceptions share no narrower base.
        raise RuntimeFailure(_why_not_opened(path, error)) from error
    session.disable_fallback()
    if (actual := session.get_providers()[0]) != PROVIDERS[provider]:
        raise RuntimeFailure(
            f"onnxruntime could not start it and fell back to {actual}; check the GPU's driver and libraries"
        )
    return Opened(session, provider)


def _why_not_opened(path: Path, error: Exception) -> str:
    if "Protobuf parsing failed" in str(error):
        return "this is not an ONNX model, or the file is cut short or damaged"
    if missing := [str(file) for file in side_files(path) if not file.is_file()]:
        return f"its weights are in a side file that is missing: {', '.join(missing[:5])}"
    return f"onnxruntime cannot load it: {runtime_message(error)}"


def _usable_cores() -> int:
    """A core's second hardware thread adds nothing to a network's speed."""
    cpus = os.sched_getaffinity(0)
    with suppress(OSError):
        lists = (Path(f"/sys/devices/system/cpu/cpu{each}/topology/thread_siblings_list") for each in cpus)
        return len({each.read_text() for each in lists})
    return len(cpus)


def _session_options(spec: ModelSpec, provider: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = LOG_FATAL_ONLY
    # A memory pattern is one more block beside those of the first run: 20 MiB for yolov8n, and no faster.
    options.enable_mem_pattern = False
    # Left to count them itself, onnxruntime pins its helpers but not the caller. Two then share a core.
    options.intra_op_num_threads = spec.threads or _usable_cores()
    # On the CPU, threads that stay awake between layers are faster. Between frames they always sleep.
    options.add_session_config_entry("session.intra_op.allow_spinning", "1" if provider == "cpu" else "0")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    return options


def gpu_library_versions(maps: Path = Path("/proc/self/maps")) -> dict[str, str]:
    return {_NAMES[name.decode()]: version.decode() for name, version in _MAPPED.findall(maps.read_bytes())}
