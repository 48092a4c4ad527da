"""A `[[models]]` table, and which models inspect which cameras."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, model_validator

from edgeguard.config.fields import AnyCase, FilePath, InputSize, Labels, Table
from edgeguard.config.view import ViewConfig, refusal
from edgeguard.modelspec import (
    Background,
    Fit,
    LayoutName,
    ModelSpec,
    Preprocess,
    ProviderName,
    Resize,
    has_fractions,
    in_levels,
)
from edgeguard.tiling import MAX_TILES, count_tiles, overlap_px


class PreprocessConfig(Table):
    channels: Annotated[Literal["rgb", "bgr"], AnyCase] | None = Field(
        None, description="The order of the colours."
    )
    mean: list[Annotated[float, Field(ge=0, le=255)]] | None = Field(
        None, min_length=3, max_length=3, description="Subtracted from each channel's levels, 0 to 255."
    )
    std: list[Annotated[float, Field(ge=0.001, le=65_535)]] | None = Field(
        None,
        min_length=3,
        max_length=3,
        description="Each channel is then divided by this. If `mean` or `std` has a number between 0 and 1, "
        "both are for levels from 0 to 1.",
    )
    fit: Annotated[Fit, AnyCase] | None = Field(None, description="Where the frame goes in the input.")
    resize: Annotated[Resize, AnyCase] | None = Field(
        None, description="OpenCV's linear filter, or one of Pillow's."
    )

    @model_validator(mode="after")
    def _one_scale(self) -> "PreprocessConfig":
        if has_fractions(self.mean, self.std) and max((*(self.mean or ()), *(self.std or ()))) > 1:
            raise ValueError("give `mean` and `std` both for levels from 0 to 255, or both for 0 to 1")
        return self

    def spec(self) -> Preprocess:
        return Preprocess(self.channels, *in_levels(self.mean, self.std), self.fit, self.resize)


class ModelConfig(Table):
    name: str = Field(min_length=1, max_length=100, description="The model's name in messages.")
    path: FilePath | None = Field(None, description="The ONNX file. Optional with `detector`.")
    detector: str | None = Field(None, description="A plug-in, as `module:function`.")
    cameras: list[str] | None = Field(
        None,
        min_length=1,
        description=(
            "The cameras that this model serves. Models with the same cameras stand in for each "
            "other. Default: all other cameras."
        ),
    )
    precision: Annotated[Literal["file", "fp16"], AnyCase] = Field(
        "file", description="`fp16` lets TensorRT work in half precision."
    )
    options: dict[str, Any] = Field(
        default_factory=dict, repr=False, description="These are passed to the plug-in."
    )
    layout: Annotated[LayoutName, AnyCase] = Field("auto", description="How to read the model's outputs.")
    score_threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Weaker detections are dropped. Default: 0.25, or 0.5 for `anomalib`, `binary`, "
        "`classify` and `semantic`.",
    )
    iou_threshold: float = Field(
        0.7,
        ge=0,
        le=1,
        description="Of two boxes of one class that overlap more than this, the weaker is dropped.",
    )
    max_detections: int = Field(
        300, ge=1, le=10_000, description="A result with more detections is cut, and marked `truncated`."
    )
    labels: Labels | None = Field(None, description="A list, or a file. Default: the model's metadata.")
    good_labels: list[str] | None = Field(
        None, min_length=1, description="For a classifier or `semantic`: the labels that pass."
    )
    background: Annotated[Background, AnyCase] | None = Field(
        None,
        description="For `rfdetr`, `semantic` and `torchvision`: where the model has a class for the "
        "background, which `labels` leaves out.",
    )
    input_size: InputSize | None = Field(
        None, description="`640` or `[width, height]`, for a model with a dynamic input."
    )
    preprocess: PreprocessConfig | None = None
    tile: int | None = Field(
        None, ge=16, le=16_384, description="Inspect in overlapping square tiles of this many frame pixels."
    )
    tile_overlap: float = Field(
        0.2, ge=0, description="How far tiles overlap at least: a share of `tile` if below 1, else pixels."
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

    @model_validator(mode="after")
    def _tiles_advance(self) -> "ModelConfig":
        if self.tile is not None and overlap_px(self.tile, self.tile_overlap) >= self.tile:
            raise refusal(("tile_overlap",), f"should be less than the tile's {self.tile} pixels")
        return self

    def spec(self, provider: ProviderName, threads: int | None, engine_cache_dir: Path) -> ModelSpec:
        values = {key: value for key, value in self if key not in ("every_nth_frame", "cameras")}
        values["good_labels"] = self.good_labels and tuple(self.good_labels)
        values["preprocess"] = self.preprocess and self.preprocess.spec()
        return ModelSpec(**values, provider=provider, threads=threads, engine_cache_dir=engine_cache_dir)


def check_tile_count(place: int, model: ModelConfig, cameras: Mapping[str, ViewConfig]) -> None:
    """For a validator of the whole config. `cameras` are those that the model inspects."""
    for name, camera in cameras.items():
        width, height = camera.inspected_size
        if model.tile and (count := count_tiles((width, height), model.tile, model.tile_overlap)) > MAX_TILES:
            raise refusal(
                ("models", place, "tile"),
                f"cuts the {width}×{height} pixels of camera {name} into {count} tiles, and the most is "
                f"{MAX_TILES}; use a larger `tile`, a smaller `tile_overlap` or a `region`",
            )


class Ladder(NamedTuple):
    cameras: tuple[str, ...]
    models: tuple[int, ...]  # places in the config's list of models, the best first


def ladders_of(models: Sequence[ModelConfig], cameras: Collection[str]) -> list[Ladder]:
    """In the order of their best models. Raises ValueError unless each camera has exactly one ladder."""
    named = {name for model in models for name in model.cameras or ()}
    if unknown := named - set(cameras):
        raise ValueError(f'there is no camera "{min(unknown)}"; the cameras are {", ".join(cameras)}')
    places: dict[tuple[str, ...], list[int]] = {}
    for place, model in enumerate(models):
        served = tuple(name for name in cameras if name in (model.cameras or set(cameras) - named))
        if not served:
            raise ValueError(f'no camera is left for "{model.name}"; give it `cameras`, as the others have')
        places.setdefault(served, []).append(place)
    for name in cameras:
        count = sum(name in served for served in places)
        if count == 0:
            raise ValueError(f'no model inspects the camera "{name}"')
        if count > 1:
            raise ValueError(f'the models that name the camera "{name}" must all name the same cameras')
    return [Ladder(served, tuple(each)) for served, each in places.items()]
