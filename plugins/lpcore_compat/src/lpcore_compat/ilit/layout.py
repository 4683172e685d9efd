"""The keys of iLiT's three layouts. They hardly overlap, so one schema holds them all."""

import os
from pathlib import Path
from typing import Any

import yaml

import lpcore
from lpcore_compat.data import transforms
from lpcore_compat.leaves import anything, choice, number, several, shapes, share, text, truth, whole
from lpcore_compat.schema import Entry, Lined, Section, checked

FRAMEWORK = choice("tensorflow", "pytorch", "mxnet")
ENDPOINTS = {"inputs": several(text), "outputs": several(text)}
MODEL = Section({"name": text, "framework": FRAMEWORK, **ENDPOINTS}, required=("framework",))

ALGORITHM = several(choice("minmax", "kl"))
TENSOR = {
    "granularity": several(choice("per_channel", "per_tensor")),
    "scheme": several(choice(sym="symmetric", asym="asymmetric")),
    "dtype": several(choice("int8", "uint8", "fp32", "bf16")),
    "algorithm": ALGORITHM,
}
CONSTRAINTS = {"weight": TENSOR, "activation": TENSOR}
BY_OPERATOR = Section(others=CONSTRAINTS)

# What iLiT passed through to torchvision, Keras, tf.data and Gluon.
LIBRARY_DATASETS = """
    bert CIFAR10 CIFAR100 cifar10 cifar100 MNIST mnist FashionMNIST fashion_mnist KMNIST EMNIST QMNIST imdb
    reuters boston_housing CelebA Cityscapes CocoCaptions CocoDetection Caltech101 Caltech256 DatasetFolder
    FakeData Flickr8k Flickr30k HMDB51 ImageNet Kinetics400 LSUN LSUNClass Omniglot PhotoTour SBDataset SBU
    SEMEION STL10 SVHN UCF101 USPS VisionDataset VOCDetection VOCSegmentation CsvDataset TextLineDataset
    FixedLengthRecordDataset ImageRecordDataset
"""
DATASETS: dict[str, Any] = {
    "ImageFolder": Section({"root": text}, required=("root",)),
    "ImageFolderDataset": Section({"root": text, "flag": whole()}, required=("root",)),
    "Imagenet": Section(
        {"root": text, "subset": choice("validation", "train"), "num_cores": whole(1)}, required=("root",)
    ),
    "TFRecordDataset": {"root": text, "filenames": text, "buffer_size": text, "num_parallel_reads": text},
    "style_transfer": Section(
        {"content_folder": text, "style_folder": text, "image_format": text}
        | {"crop_ratio": number(), "resize_shape": several(whole(1), 2)},
        required=("content_folder", "style_folder"),
    ),
    "dummy": Section(
        {"shape": shapes, "low": several(number()), "high": several(number()), "label": truth}
        | {"dtype": several(choice("float32", "float16", "uint8", "int8", "int32", "int64", "bool"))},
        required=("shape",),
    ),
} | dict.fromkeys(LIBRARY_DATASETS.split(), Section(others=anything))
DATASET = Section(DATASETS, tag="type")
COUNTS = {"warmup": whole(0), "iteration": whole(-1)}
LOADER = Section(
    {
        "batch_size": whole(1),
        "last_batch": text,
        "dataset": DATASET,
        "transform": transforms.SCHEMA,
        **COUNTS,
    },
    required=("dataset",),
)

METRIC = {
    "topk": Section({"k": whole(1)}, bare="k"),
    "f1": Section({"average": choice("binary", "micro", "macro", "weighted", true="binary")}, bare="average"),
    **dict.fromkeys(("map", "mAP", "cocomap"), Section(others=anything, bare="value")),
}
LABEL_SHIFT = Section({"label_shift": whole()}, bare="label_shift")
POSTPROCESS = {"transform": {"LabelShift": LABEL_SHIFT, "Reshape": transforms.SCHEMA["Reshape"]}}
THREADS = ("cores_per_instance", "num_of_instance", "inter_num_of_threads", "intra_num_of_threads")
MODE = {
    "dataloader": LOADER,
    "postprocess": POSTPROCESS,
    "configs": dict.fromkeys((*THREADS, "kmp_blocktime"), whole(0)),
}

SCHEDULE = {
    "start_epoch": whole(0),
    "end_epoch": several(whole(0), 1, 3),
    "frequency": whole(1),
    "init_sparsity": share,
    "target_sparsity": share,
}
POLICY = SCHEDULE | {"weights": several(text), "method": choice("per_channel", "per_tensor")}
STRATEGY = choice("basic", "bayesian", "mse", "random", "exhaustive", "tpe")

FILE: dict[str, Any] = {
    "model": MODEL,
    "module": MODEL,  # as iLiT's own template for pruning spells it
    "framework": Section({"name": FRAMEWORK, **ENDPOINTS}, required=("name",), bare="name"),
    "device": choice("cpu", "gpu"),
    "calibration": {
        "iterations": several(whole(1)),
        "algorithm": {"weight": ALGORITHM, "activation": ALGORITHM},
        "dataloader": LOADER,
    },
    "quantization": {
        "approach": choice(post_training_static_quant="static", quant_aware_training="qat"),
        "calibration": {"sampling_size": several(whole(1)), "dataloader": LOADER},
        "model_wise": CONSTRAINTS,
        "op_wise": BY_OPERATOR,
        **CONSTRAINTS,
    },
    "tuning": {
        "strategy": Section(
            {"name": STRATEGY, "accuracy_weight": number(), "latency_weight": number()}, bare="name"
        ),
        "metric": METRIC,
        "accuracy_criterion": {"relative": number(-1, 1), "absolute": number()},
        "objective": choice(performance="latency", modelsize="size", footprint="memory"),
        "timeout": whole(0),
        "exit_policy": {"timeout": whole(0), "max_trials": whole(1)},
        "random_seed": whole(0),
        "ops": BY_OPERATOR,
        "tensorboard": truth,
        "workspace": {"path": text, "resume": text},
        "resume": {"path": text},
    },
    "evaluation": {
        "accuracy": MODE | {"metric": METRIC},
        "performance": MODE | COUNTS,
        "dataloader": LOADER,
        "postprocess": POSTPROCESS,
    },
    "pruning": SCHEDULE | {"magnitude": Section(others=POLICY)},
    "snapshot": {"path": text},
}


def _values(node: yaml.Node, path: Path) -> Any:
    """A YAML node's content. Scalars stay text, and a list of mappings is one mapping, as it was to iLiT."""
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    parts = [node] if isinstance(node, yaml.MappingNode) else node.value
    if not any(isinstance(part, yaml.MappingNode) for part in parts):
        return [_values(part, path) for part in parts]
    own, inherited = Lined(), Lined()
    for part in parts:
        # `- ToTensor`, with no colon, among other transforms
        pairs = part.value if isinstance(part, yaml.MappingNode) else [(part, None)]
        for key, item in pairs:
            line, value = key.start_mark.line + 1, item and _values(item, path)
            if key.tag.endswith(":merge") and isinstance(value, Lined):
                inherited = value
            elif not isinstance(key, yaml.ScalarNode):
                raise lpcore.InputError(f"{path}, line {line}: a key must be a name.")
            elif key.value in own:
                raise lpcore.InputError(f"{path}, line {line}: {key.value} is given twice. Remove one.")
            else:
                own[key.value], own.lines[key.value] = value, line
    inherited.update(own)
    inherited.lines |= own.lines
    return inherited


def read(path: str | os.PathLike[str]) -> Entry:
    node = lpcore.compose_yaml(Path(path))
    file = checked(node and _values(node, Path(path)), FILE, os.fspath(path))
    if not file.find("model", "module", "framework"):
        raise file.error("names no framework. Add `model: {framework: pytorch}`, or tensorflow or mxnet.")
    return file


def framework(file: Entry) -> str:
    return str(file.get("model.framework", "module.framework", "framework.name"))
