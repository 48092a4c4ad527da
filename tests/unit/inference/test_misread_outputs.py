"""Exports and label files that load without an error, and could pass bad parts or misname them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.errors import ModelError
from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import USUAL_INPUTS, ModelSpec
from support.onnx_models import constant_model, node, save, tensor, yolov8_model, yolov8_table

FRAME = np.full((64, 64, 3), 200, np.uint8)
SMALL = (1, 3, 64, 64)
CELLS = 84  # This is the number at strides 8, 16 and 32.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def load(path, **settings):
    return load_detector(ModelSpec("model", path, **settings))


def refusal(path, **settings):
    with pytest.raises(ModelError) as refused:
        load(path, **settings)
    return refused.value


def quantised_yolov8(path, score_step, joined_step=None, logit_step=None):
    """One class, scored by the picture's brightness, with uint8 steps where `quantize_static` puts them."""
    constants = {"boxes": yolov8_table([(10, 10, 50, 50, 0, 0)], 1, CELLS)[None, :4], "zero": np.uint8(0)}
    constants |= {"gain": np.full((1, 1, CELLS), 4, np.float32), "top": np.uint8(255)}

    def rounded(name, step, zero="zero"):
        if step is None:
            return [node("Identity", [name], [f"{name}_out"])]
        constants[f"{name}_step"] = np.float32(step)
        return [
            node("QuantizeLinear", [name, f"{name}_step", zero], [f"{name}_q"]),
            node("DequantizeLinear", [f"{name}_q", f"{name}_step", zero], [f"{name}_out"]),
        ]

    nodes = [
        node("ReduceMax", ["images"], ["highest"], keepdims=0),
        node("Mul", ["highest", "gain"], ["logits"]),
        *rounded("logits", logit_step, "top"),
        node("Sigmoid", ["logits_out"], ["scores"]),
        *rounded("scores", score_step),
        node("Concat", ["boxes", "scores_out"], ["joined"], axis=1),
        *rounded("joined", joined_step),
    ]
    outputs = [tensor("joined_out", np.float32, (1, 5, CELLS))]
    return save(path, nodes, [tensor("images", np.float32, SMALL)], outputs, constants)


@pytest.mark.parametrize(
    ("steps", "threshold", "highest"),
    [
        ({"score_step": 1 / 255, "joined_step": 2.5}, 0.25, "0"),
        ({"score_step": 0.1 / 255}, 0.25, "0.1"),  # Its calibration pictures showed no defect.
        ({"score_step": 1 / 255, "logit_step": 0.1}, 0.6, "0.5"),
    ],
)
def test_a_quantised_model_that_cannot_reach_its_threshold_is_refused(path, steps, threshold, highest):
    error = refusal(quantised_yolov8(path, **steps), score_threshold=threshold)
    assert f"no score can be above {highest}," in str(error)


def test_a_file_whose_graph_cannot_be_checked_is_refused(path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(converted := path.with_suffix(".ort"))
    onnxruntime.InferenceSession(quantised_yolov8(path, 1 / 255), options)
    with pytest.raises(ModelError, match="export it as ONNX"):
        load(converted)


def test_a_soundly_quantised_model_runs_and_a_coarse_one_is_pointed_out(path):
    detector = load(quantised_yolov8(path, 1 / 255))
    assert detect(detector, FRAME).rows and not detector.info.notes
    assert "steps of 0.25" in load(quantised_yolov8(path, 1 / 255, 0.25)).info.notes[0]


def decoded_yolox(path, operator="Exp"):
    """It finds its box only if it is given levels from 0 to 255."""
    table, box = np.zeros((2, 1, CELLS, 7), np.float32)
    table[0, 0] = (30, 30, 20, 20, 0, 0, 1)
    box[0, 0, 4] = 0.9 / 255
    nodes = [
        node("ReduceMax", ["images"], ["highest"], keepdims=0),
        node(operator, ["nought"], ["unused"]),
        node("Mul", ["highest", "box"], ["scored"]),
        node("Add", ["scored", "table"], ["output"]),
    ]
    constants = {"table": table, "box": box, "nought": np.float32(0)}
    outputs = [tensor("output", np.float32, table.shape)]
    return save(path, nodes, [tensor("images", np.float32, SMALL)], outputs, constants)


def test_a_yolox_that_decodes_its_own_boxes_gets_its_own_input(path):
    detector = load(decoded_yolox(path), labels=("a", "b"))
    assert [row[:4] for row in detect(detector, FRAME).rows] == [(20, 20, 40, 40)]
    assert (detector.info.layout, detector.info.notes) == ("yolox", ())
    assert 'looks like "yolox"' in str(refusal(path, layout="yolov5"))


def test_a_file_that_does_not_show_its_family_is_refused_until_it_is_named(path):
    error = refusal(decoded_yolox(path, "Neg"), labels=("a", "b"))
    assert error.key == "layout" and '"yolov5" or "yolox"' in str(error)
    assert load(path, layout="yolov5").info.notes == ()
    assert detect(load(path, layout="yolox"), FRAME).rows
    yolov6 = np.tile(np.float32([30, 30, 20, 20, 1, 0, 0]), (CELLS, 1))
    info = load(constant_model(path, yolov6, input_shape=SMALL), labels=("a", "b")).info
    assert (info.layout, info.notes) == ("yolov5", ())


@pytest.mark.parametrize("rows", [25200, 8400])
def test_deepstream_rows_are_corners_and_a_class(path, rows):
    table = np.zeros((rows, 6), np.float32)
    table[:3] = [(100, 200, 200, 300, 0.75, 0), (101, 200, 201, 300, 0.5, 0), (0, 0, 50, 50, 0.5, 2)]
    constant_model(path, table)
    if rows == 8400:  # Many families have this many, with different inputs.
        assert refusal(path).key == "preprocess"
    found = detect(load(path, preprocess=USUAL_INPUTS["0..1"].preprocess), np.zeros((640, 640, 3), np.uint8))
    assert found.rows == [(100, 200, 200, 300, 0.75, 0), (0, 0, 50, 50, 0.5, 2)]


def test_a_one_class_yolov5_is_not_taken_for_deepstream(path):
    table = np.zeros((3 * CELLS, 6), np.float32)
    table[0] = (40, 40, 20, 20, 0.75, 1)
    detector = load(constant_model(path, table, input_shape=SMALL))
    assert (detect(detector, FRAME).rows, detector.info.notes) == ([(30, 30, 50, 50, 0.75, 0)], ())


def test_class_0_in_what_was_taken_for_a_one_class_yolov5_is_a_fault(path):
    detector = load(constant_model(path, np.zeros((3 * CELLS, 6)), input_shape=SMALL), layout="yolov5")
    detector.prepare(0, [FRAME])
    [table] = detector.infer(0)
    table[0, 0] = (10, 10, 20, 20, 0.9, 0)
    with pytest.raises(ModelError, match="deepstream"):
        detector.decode(0, [table])


def first_frame_only(path):
    """An end2end model that answers for a batch's first picture, and gives the others no boxes."""
    rows = np.zeros((4, 100, 6), np.float32)
    rows[0, 0] = (10, 10, 20, 20, 0.9, 0)
    nodes = [
        node("Shape", ["images"], ["batch"], end=1),
        node("Slice", ["rows", "zero", "batch"], ["output0"]),
    ]
    inputs, outputs = (
        [tensor("images", np.float32, ("n", 3, 64, 64))],
        [tensor("output0", np.float32, ("n", 100, 6))],
    )
    return save(path, nodes, inputs, outputs, {"rows": rows, "zero": [0]})


def test_every_place_of_a_batch_must_give_the_same_answer(path):
    assert refusal(first_frame_only(path), batch=2).key == "batch"
    assert detect(load(path), FRAME).rows
    assert len(detect(load(path, tile=64, tile_overlap=0), np.tile(FRAME, (1, 3, 1))).rows) == 3


def test_an_nms_for_a_smaller_batch_is_refused_though_it_finds_nothing_to_compare(path):
    metadata = {"batch": 2, "args": {"nms": True}}
    constant_model(path, np.zeros((300, 6)), input_shape=("n", 3, 64, 64), metadata=metadata)
    assert refusal(path, batch=3).key == "batch"
    assert load(path, batch=2).info.batch == 2


def labels_file(path, text):
    (file := path.with_name("labels.txt")).write_bytes(text.encode())
    return file


@pytest.mark.parametrize(
    "text",
    [
        "0  no\n1  loose chip\n",
        "\ufeff0: no\r\n\r\n1: 'loose chip'\r\n",
        "1,loose chip\n0,no",
        "1\tno\n2\tloose chip",
        "names: [no, loose chip]\nnc: 2",
        "# Made by a tool\npath: ../data\nnames:\n  0: no\n  1: loose chip\n",
        "train: a\r\nnames:\r\n- no\r\n- loose chip\r\n",
        '{\n\t"id2label": {"1": "loose chip", "0": "no"}\n}',
        '["no", "loose chip"]',
        "background\nno\nloose chip",
        "0 __background__\n1 no\n2 loose chip",
    ],
)
def test_label_files_as_tools_write_them(path, text):
    assert load(yolov8_model(path), labels=labels_file(path, text)).info.labels == ("no", "loose chip")


@pytest.mark.parametrize(
    "text",
    [
        "# line 3's classes\r\nno\r\nloose chip",
        "Class names:\n\nno\nloose chip",
        "id,name\n0,no\n1,loose chip",
        "Our defects\n0 no\n1 loose chip",
        '// exported\n["no", "loose chip"]',
        '```json\n["no", "loose chip"]\n```',
    ],
)
def test_a_title_never_shifts_the_names_where_classes_cannot_be_counted(path, text):
    detector = load(constant_model(path, np.zeros((300, 6))), labels=labels_file(path, text))
    assert detector.info.labels == ("no", "loose chip")


@pytest.mark.parametrize(
    "names",
    [
        ("10 mm", "20 mm"),
        ("1 mm", "2 mm"),
        ("background", "chip"),
        ("[a]", "[b]"),
        ("label", "#2"),
        ("ok", "1 chip"),
    ],
)
def test_names_that_only_look_special_are_kept(path, names):
    assert load(yolov8_model(path), labels=labels_file(path, "\n".join(names))).info.labels == names


@pytest.mark.parametrize(
    ("text", "cause"), [("Background\na\nb", '"Background"'), ("1 a\n2 b", "no class 0")]
)
def test_a_doubtful_first_label_is_refused_where_classes_cannot_be_counted(path, text, cause):
    error = refusal(constant_model(path, np.zeros((300, 6))), labels=labels_file(path, text))
    assert error.key == "labels" and cause in str(error)
    assert load(path, labels=("background", "a")).info.labels == ("background", "a")


_PIECES = [
    "names:",
    "\n",
    " ",
    "[",
    "]",
    "{",
    "}",
    "0",
    "1",
    ":",
    "a",
    "- ",
    "&x ",
    "*x",
    '"',
    "\\U9",
    "²",
    "!!",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=12).map("".join))
def test_any_labels_text_gives_names_or_a_cause(text):
    from edgeguard.inference.labels import parse_labels

    try:
        names = parse_labels(text).names
    except ValueError as error:
        assert str(error).startswith(("is ", "has "))
    else:
        assert names and all(isinstance(name, str) for name in names)


def test_the_graph_is_read_as_onnx_reads_it_and_damage_is_survived(path):
    from edgeguard.inference.graph import read_graph

    whole = onnx.load(quantised_yolov8(path, 1 / 255, 2.5))
    graph = read_graph(path)
    assert graph.makers == {each.output[0]: (each.op_type, tuple(each.input)) for each in whole.graph.node}
    assert (graph.scalars["joined_step"], graph.scalars["top"]) == ((2.5, "f"), (255, "B"))
    data, random, emptied = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(200):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(600, size=2)] = random.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        emptied += not read_graph(path).makers
    assert 0 < emptied < 200
