"""What had to be assumed about a model, because its file does not say."""

SENTENCES = {
    "assumed_layout": "The file of model {model} does not show whether it is {layout} or {other}. "
    "It is read as {layout}. If that is wrong, defects are missed. Set `layout` to the right one.",
    "looks_like": "Model {model} has the `layout` {layout}, but its file looks like {other}. "
    "If it is {other}, defects are missed. Correct `layout`, or set `preprocess` to confirm its input.",
    "assumed_imagenet": "The file of model {model} does not show which input it needs. It gets RGB with "
    "ImageNet's mean and deviation. Set `layout` to confirm this, or `preprocess` to change it.",
    "assumed_yolo_input": "The file of model {model} does not show which input it needs. It gets RGB from 0 "
    "to 1, as YOLOv8 does. Set `layout` to confirm this, or `preprocess` to change it.",
    "coarse_scores": "Model {model} is quantised so that its scores move in steps of {step:.2f}. "
    "It may miss defects. Quantise it again, and leave out its last layers.",
    "heavy_nodes_elsewhere": "Model {model} runs on {provider}, but {other} does {count} of its heavy "
    "operations. That is slower. Export it again with another opset, or simplify it.",
    "fp16_unused": "Model {model} runs on {provider}, where `precision` changes nothing. Only TensorRT "
    "uses it.",
    "first_label": 'The first label of model {model} is "{label}", and it is taken as class 0. '
    "Check this, and confirm it by writing `labels` as a list in the config.",
}
