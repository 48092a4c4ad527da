"""A `[[models]]` table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from edgeguard.config.fields import AnyCase, FilePath, InputSize, Labels, Table
from edgeguard.modelspec import LayoutName, ModelSpec, ProviderName


class ModelConfig(Table):
    name: str = Field(min_length=1, max_length=100, description="The model's name in messages.")
    path: FilePath | None = Field(None, description="The ONNX file. Optional with `detector`.")
    detector: str | None = Field(None, description="A plug-in, as `module:function`.")
    cameras: list[str] | None = Field(
        None,
        min_length=1,
        description="Models that name the same cameras form one ladder. Default: all other cameras.",
    )
    precision: Annotated[Literal["file", "fp16"], AnyCase] = Field(
        "file", description="`fp16` lets TensorRT work in half precision."
    )
    options: dict[str, Any] = Field(default_factory=dict, repr=False, description="Handed to the plug-in.")
    layout: Annotated[LayoutName, AnyCase] = Field("auto", description="How to read the model's outputs.")
    score_threshold: float = Field(0.25, ge=0, le=1, description="Weaker detections are dropped.")
    iou_threshold: float = Field(
        0.7, ge=0, le=1, description="Boxes of a class that overlap more are merged."
    )
    max_detections: int = Field(300, ge=1, le=10_000, description="A result with more is `truncated`.")
    labels: Labels | None = Field(None, description="A list, or a file. Default: the model's metadata.")
    input_size: InputSize | None = Field(
        None, description="`640` or `[width, height]`, for a model with a dynamic input."
    )
    batch: int = Field(1, ge=1, le=64, description="Up to this many waiting frames run together.")
    every_nth_frame: int = Field(
        1, ge=1, le=1000, description="Inspect one frame in so many. The others are reported as `skipped`."
    )

    @model_validator(mode="after")
    def _has_a_model(self) -> "ModelConfig":
        if self.path is None and self.detector is None:
            raise ValueError("needs `path`, or `detector` for a plug-in")
        return self

    def spec(self, provider: ProviderName, threads: int | None, engine_cache_dir: Path) -> ModelSpec:
        return ModelSpec(
            **{key: value for key, value in self if key not in ("every_nth_frame", "cameras")},
            provider=provider,
            threads=threads,
            engine_cache_dir=engine_cache_dir,
        )
