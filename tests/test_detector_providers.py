"""The choice of provider, against a stand-in for a GPU build of onnxruntime that computes on the CPU."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from edgeguard.errors import ModelError
from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import ModelSpec
from support.onnx_models import brightness_model, constant_model, yolov8_table

TENSORRT, CUDA, CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"


@pytest.fixture
def runtime(monkeypatch):
    """`faults` maps a provider to how it fails: "raises", "falls back" or "first run"."""
    runtime = SimpleNamespace(installed=[TENSORRT, CUDA, CPU], faults={}, sessions=[])

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers, **settings):
            self.asked = dict(providers)
            self.may_fall_back = True
            self.batches = []
            self.fault = runtime.faults.get(providers[0][0])
            if self.fault == "raises":
                raise RuntimeError("CUDA failure 100: no CUDA-capable device is detected")
            super().__init__(path, options, providers=[CPU], **settings)
            runtime.sessions.append(self)

        def get_providers(self):
            return list(self.asked)[1 if self.fault == "falls back" else 0 :]

        def disable_fallback(self):
            self.may_fall_back = False

        def run(self, *arguments):
            if self.fault == "first run":
                raise RuntimeError("failed to create engine from network")
            return super().run(*arguments)

        def io_binding(self):
            return CopyingBinding(self)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: runtime.installed)
    return runtime


class CopyingBinding(onnxruntime.IOBinding):
    """Copies an input when it is bound, as onnxruntime does for a GPU."""

    def __init__(self, session):
        super().__init__(session)
        self.session = session

    def bind_input(self, name, device, device_id, dtype, shape, pointer):
        memory = (np.ctypeslib.as_ctypes_type(dtype) * int(np.prod(shape))).from_address(pointer)
        self.session.batches.append(shape[0])
        self.bind_cpu_input(name, np.array(memory).reshape(shape))


@pytest.fixture
def path(tmp_path):
    return brightness_model(tmp_path / "model.onnx", ("batch", 3, 64, 64))


def load(path, **settings):
    return load_detector(ModelSpec("model", path, **settings))


@pytest.mark.parametrize(
    ("installed", "provider"),
    [([TENSORRT, CUDA, CPU], "tensorrt"), ([CUDA, CPU], "cuda"), (["AzureExecutionProvider", CPU], "cpu")],
)
def test_auto_takes_the_best_installed(runtime, path, installed, provider):
    runtime.installed = installed
    info = load(path).info
    assert (info.provider, info.fallback) == (provider, None)
    assert [session.may_fall_back for session in runtime.sessions] == [False]


@pytest.mark.parametrize(
    ("fault", "words"), [("raises", "no CUDA-capable"), ("falls back", "fell back"), ("first run", "engine")]
)
def test_a_failing_provider_is_never_silent(runtime, path, fault, words):
    runtime.faults[TENSORRT] = fault
    info = load(path).info
    assert info.provider == "cuda"
    assert info.fallback.startswith("tensorrt failed") and words in info.fallback

    runtime.faults[CUDA] = fault
    info = load(path).info
    assert info.provider == "cpu"
    assert "tensorrt failed" in info.fallback and "cuda failed" in info.fallback

    with pytest.raises(ModelError, match=rf"model\.onnx: cuda failed.*{words}") as refusal:
        load(path, provider="cuda")
    assert refusal.value.key == "provider"


def test_a_provider_that_is_not_installed(runtime, path):
    runtime.installed = [CPU]
    with pytest.raises(ModelError, match=r"tensorrt provider is not in .* has: cpu") as refusal:
        load(path, provider="tensorrt")
    assert refusal.value.key == "provider"


def test_a_broken_file_is_not_blamed_on_the_provider(runtime, path):
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ModelError, match="cut short") as refusal:
        load(path, provider="cuda")
    assert refusal.value.key == "path"


def test_the_cpu_by_choice_is_no_fallback(runtime, path):
    info = load(path, provider="cpu", threads=2).info
    [session] = runtime.sessions
    assert (info.provider, info.fallback, list(session.asked)) == ("cpu", None, [CPU])
    assert session.get_session_options().intra_op_num_threads == 2


@pytest.mark.parametrize(("provider", "spinning"), [("cpu", "1"), ("cuda", "0"), ("tensorrt", "0")])
def test_threads_spin_only_while_the_cpu_runs_the_network(runtime, path, provider, spinning):
    load(path, provider=provider)
    options = runtime.sessions[0].get_session_options()
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == spinning
    assert options.get_session_config_entry("session.force_spinning_stop") == "1"


@pytest.mark.parametrize(("provider", "batch_run"), [("cuda", 1), ("tensorrt", 4)])
def test_a_gpu_sees_each_new_frame_and_tensorrt_only_one_shape(runtime, path, provider, batch_run):
    detector = load(path, provider=provider, batch=4)
    runtime.sessions[0].batches.clear()  # Loading tries every place of the batch.
    scores = [detect(detector, np.full((64, 64, 3), level, np.uint8)).rows[0][4] for level in (255, 153)]
    assert scores == pytest.approx([1.0, 0.6])
    assert runtime.sessions[0].batches == [batch_run] * 2


def test_engines_are_cached_by_weights_and_runtime_version(runtime, tmp_path, monkeypatch):
    path, engines = tmp_path / "model.onnx", tmp_path / "engines"

    def cache_folder():
        load(path, engine_cache_dir=engines)
        return runtime.sessions[-1].asked[TENSORRT]["trt_engine_cache_path"]

    constant_model(path, yolov8_table([], classes=1), side_file="weights")
    folders = [cache_folder()]
    assert cache_folder() == folders[0]
    (tmp_path / "weights").write_bytes(yolov8_table([(1, 1, 9, 9, 0.5, 0)], classes=1).tobytes())
    folders.append(cache_folder())
    monkeypatch.setattr(onnxruntime, "__version__", "0.1")
    folders.append(cache_folder())
    assert sorted(folders) == sorted(map(str, engines.iterdir()))
