"""Exports today's models for the benchmark, each as its users would.

ResNet, ViT, DINOv2 and DETR are trained, and come from huggingface.co. The others have their
makers' architecture and seeded weights, which take the same time.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

# Transformers' assertions cannot be exported.
os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    TRANSFORMERS_DISABLE_TORCH_CHECK="1",
)

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from PIL import Image
from torch import nn
from ultralytics import YOLO

DETECTOR_SIDE = 640
CLASSIFIER_SIDE = 224


def pictures(photos: Path, side: int) -> torch.Tensor:
    """The photos as a batch, from 0 to 1."""
    views = [Image.open(x).convert("RGB").resize((side, side)) for x in sorted(photos.iterdir())]
    return torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2).contiguous() / 255


def settle_norms(network: nn.Module, batch: torch.Tensor) -> None:
    """An untrained network gives the same output everywhere until its norms have seen pictures."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
    network(batch)
    network.eval()


def yolo_network(name: str, photos: Path) -> YOLO:
    model = YOLO(f"{name}.yaml")
    for path, layer in model.model.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.fill_(0.5)
        elif isinstance(layer, nn.Conv2d) and layer.bias is not None:
            layer.weight *= 6
            if "cv3" in path:
                layer.bias.fill_(-6)  # A few objects in a picture.
    settle_norms(model.model, pictures(photos, DETECTOR_SIDE // 2))
    return model


def yolo(name: str, photos: Path, folder: Path, **settings) -> None:
    exported = yolo_network(name, photos).export(format="onnx", imgsz=DETECTOR_SIDE, **settings)
    shutil.move(exported, folder / "model.onnx")


def yolo_for_litert(name: str, photos: Path, folder: Path) -> None:
    model = yolo_network(name, photos)
    images = shutil.copytree(photos, Path("calibration/images"), copy_function=shutil.copyfile)
    data = Path("calibration/data.yaml")
    data.write_text(f"path: {images.parent.resolve()}\ntrain: images\nval: images\nnc: 80\n")
    exported = model.export(format="litert", imgsz=DETECTOR_SIDE, quantize=8, data=data)
    shutil.move(exported, folder / "model.tflite")


class Outputs(nn.Module):
    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.network(pixels)
        return tuple(outputs[name] for name in self.names)


def save(network: nn.Module, names: list[str], side: int, folder: Path, dynamo: bool) -> None:
    torch.onnx.export(
        Outputs(network, names).eval(),
        (torch.rand(1, 3, side, side),),
        folder / "model.onnx",
        input_names=["pixel_values"],
        output_names=names,
        opset_version=None if dynamo else 17,
        dynamo=dynamo,
        verbose=False,
    )


def trained(repository: str, kind, names: list[str], side: int, dynamo: bool):
    def export(_photos: Path, folder: Path) -> None:
        for name in ("config.json", "preprocessor_config.json"):
            shutil.copyfile(hf_hub_download(repository, name), folder / name)
        save(kind.from_pretrained(repository), names, side, folder, dynamo)

    return export


def untrained_detr(config, photos: Path, folder: Path, dynamo: bool) -> None:
    network = transformers.AutoModelForObjectDetection.from_config(config)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):  # Some start as zeros, which an exporter may fold away.
            nn.init.normal_(layer.weight, std=0.7 * layer.in_features**-0.5)
    settle_norms(network, pictures(photos, DETECTOR_SIDE)[:2])
    network.config.save_pretrained(folder)
    transformers.RTDetrImageProcessor().save_pretrained(folder)
    save(network, ["logits", "pred_boxes"], DETECTOR_SIDE, folder, dynamo)


def rt_detr_r18(photos: Path, folder: Path) -> None:
    backbone = transformers.RTDetrResNetConfig(
        hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=80,
        freeze_backbone_batch_norms=False,
    )
    untrained_detr(config, photos, folder, dynamo=True)


def d_fine_n(photos: Path, folder: Path) -> None:
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 16, 16],
        stage_in_channels=[16, 64, 256, 512],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=[64, 256, 512, 1024],
        hidden_sizes=[64, 256, 512, 1024],
        stage_num_blocks=[1, 1, 2, 1],
        stage_kernel_size=[3, 3, 5, 5],
        stage_numb_of_layers=[3] * 4,
        use_learnable_affine_block=True,
        out_indices=[3, 4],
    )
    config = transformers.DFineConfig(
        backbone_config=backbone,
        encoder_in_channels=[512, 1024],
        feat_strides=[16, 32],
        encode_proj_layers=[1],
        encoder_hidden_dim=128,
        encoder_ffn_dim=512,
        hidden_expansion=0.34,
        depth_mult=0.5,
        d_model=128,
        decoder_in_channels=[128, 128],
        decoder_ffn_dim=512,
        decoder_layers=3,
        decoder_n_points=[6, 6],
        num_feature_levels=2,
        num_labels=80,
        freeze_backbone_batch_norms=False,
    )
    untrained_detr(config, photos, folder, dynamo=False)


def dynamic_int8(source: str, _photos: Path, folder: Path) -> None:
    quantization.quantize_dynamic(folder.parents[1] / source / "model.onnx", folder / "model.onnx")


def static_int8(source: str, name: str, side: int, photos: Path, folder: Path) -> None:
    feeds = ({name: picture[None].numpy()} for picture in pictures(photos, side)[:4])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    model = folder.parents[1] / source / "model.onnx"
    quantization.quantize_static(model, folder / "model.onnx", Reader())


CLASSIFIER = (transformers.AutoModelForImageClassification, ["logits"], CLASSIFIER_SIDE)
# A quantised model follows the one that it is made from.
MODELS: dict[str, Callable[[Path, Path], None]] = {
    "yolo11n": partial(yolo, "yolo11n"),
    "vit_base": trained("google/vit-base-patch16-224", *CLASSIFIER, dynamo=True),
    "vit_base_dynamic_int8": partial(dynamic_int8, "vit_base"),
    "dinov2_small": trained(
        "facebook/dinov2-small",
        transformers.AutoModel,
        ["pooler_output"],
        CLASSIFIER_SIDE,
        dynamo=True,
    ),
    "resnet50": trained("microsoft/resnet-50", *CLASSIFIER, dynamo=False),
    "yolo11s": partial(yolo, "yolo11s"),
    "yolo26n": partial(yolo, "yolo26n", nms=False),
    "dfine_n": d_fine_n,
    "yolo11n_qdq": partial(static_int8, "yolo11n", "images", DETECTOR_SIDE),
    "vit_base_static_int8": partial(static_int8, "vit_base", "pixel_values", CLASSIFIER_SIDE),
    "rtdetr_r18": rt_detr_r18,
    "detr_resnet50": trained(
        "facebook/detr-resnet-50",
        transformers.AutoModelForObjectDetection,
        ["logits", "pred_boxes"],
        DETECTOR_SIDE,
        dynamo=True,
    ),
    "yolo11n_i8_tflite": partial(yolo_for_litert, "yolo11n"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder, to calibrate with")
    parser.add_argument("folder", type=Path, help="models that are in it already are kept")
    parser.add_argument("models", nargs="*", help=", ".join(MODELS))
    args = parser.parse_args()
    photos, root = args.photos.resolve(), args.folder.resolve()
    torch.set_grad_enabled(False)
    for name in args.models or MODELS:
        if (root / name).exists():
            continue
        print(f"Exporting {name}", file=sys.stderr, flush=True)
        # An export that is cut short leaves no model, and the exporters' other files go with it.
        work = root / "unfinished"
        shutil.rmtree(work, ignore_errors=True)
        folder = work / name
        folder.mkdir(parents=True)
        os.chdir(work)
        torch.manual_seed(0)
        MODELS[name](photos, folder)
        folder.rename(root / name)
        os.chdir(root)
        shutil.rmtree(work)


if __name__ == "__main__":
    main()
