"""Image embeddings from a frozen pretrained vision model."""

from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scblock.arrays import Array, unit
from scblock.encoders.devices import choose_device
from scblock.encoders.transformer import load_pretrained
from scblock.errors import ScblockError, import_extra, quoted
from scblock.runtime import note, stage, track
from scblock.text.records import Records

DEFAULT_IMAGE_SIZE = 224
IMAGENET_MEAN, IMAGENET_STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
"""With the size, the preprocessing of a model that has no image processor."""
IMAGE_BATCH_SIZE = 16
CLASS_TOKEN_PARAMETERS = ("cls_token", "class_embedding")
IMAGE_STATE_VERSION = 2
"""Version 1 ignores the image processor and the alpha channel, and reads the first token of every transformer."""


def image_paths(records: Records, items: Array) -> list[Path | None]:
    """A relative path starts from the table's folder."""
    if records.images is None:
        return [None] * len(items)
    folder = records.table.path.parent if records.table.path else Path()
    paths = [
        folder / name.strip() if name.strip() else None
        for name in records.images.take(records.copies.first_rows[items]).to_pylist()
    ]
    if missing := [path for path in paths if path and not path.is_file()]:
        raise ScblockError(
            f"{records.table.name} names image file(s) that do not exist: {quoted(missing)}. Addresses are not fetched."
        )
    return paths


def _load_image(path: Path, composite_alpha: bool) -> Any:
    """An upright RGB image. With `composite_alpha`, transparent pixels become white."""
    pillow, operations = import_extra("PIL.Image", "images"), import_extra("PIL.ImageOps", "images")
    try:
        with pillow.open(path) as file:
            image = operations.exif_transpose(file)
            if composite_alpha and image.has_transparency_data:
                image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return image.convert("RGB")
    except (OSError, pillow.DecompressionBombError) as error:
        raise ScblockError(f"{path} cannot be read as an image: {error}") from error


def _load_processor(name: str) -> Any:
    """None for a model that has no image processor."""
    from transformers import AutoImageProcessor

    try:
        return AutoImageProcessor.from_pretrained(name, backend="pil")  # the same pixels with or without torchvision
    except OSError:
        note(f"--image-encoder {name!r} has no readable image processor, so ImageNet's preprocessing is used.")
        return None


class ImageEncoder:
    def __init__(self, name: str, device: str | None, version: int = IMAGE_STATE_VERSION) -> None:
        from transformers import AutoModel

        blank_image = import_extra("PIL.Image", "images").new("RGB", (DEFAULT_IMAGE_SIZE, DEFAULT_IMAGE_SIZE))
        self.device, self.version = choose_device(device), version
        self.model = load_pretrained(lambda: AutoModel.from_pretrained(name), name).float().to(self.device).eval()
        self.processor = load_pretrained(lambda: _load_processor(name), name) if version > 1 else None
        self.tower = getattr(self.model, "vision_model", self.model)  # CLIP and SigLIP also have a text model
        size = getattr(self.tower.config, "image_size", None)
        self.fallback_size = size if isinstance(size, int) and self.tower is not self.model else DEFAULT_IMAGE_SIZE
        self.reads_first_token = version == 1 or any(
            key.endswith(CLASS_TOKEN_PARAMETERS) for key in self.tower.state_dict()
        )
        try:
            self.width = self._embed([blank_image]).shape[1]
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise ScblockError(f"--image-encoder {name!r} cannot read pictures: {error}") from error
        self.vector_cache: dict[Path | None, Array] = {None: np.zeros(self.width, np.float32)}

    def _preprocess(self, images: list[Any]) -> dict[str, torch.Tensor]:
        if self.processor:
            return self.processor(images=images, return_tensors="pt")
        crop = import_extra("PIL.ImageOps", "images").fit
        pixels = np.array([crop(image, (self.fallback_size, self.fallback_size)) for image in images], np.float32)
        return {"pixel_values": torch.from_numpy((pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD).permute(0, 3, 1, 2)}

    def _embed(self, images: list[Any]) -> Array:
        with torch.inference_mode():
            output = self.tower(**{name: value.to(self.device) for name, value in self._preprocess(images).items()})
        states, pooled = output.last_hidden_state, output.get("pooler_output")
        if states.ndim == 4:
            pooled = states.mean(dim=(2, 3))
        elif self.reads_first_token:
            pooled = states[:, 0]
        elif pooled is None:
            pooled = states.mean(dim=1)
        return unit(pooled.float().cpu().numpy())

    def encode_files(self, paths: list[Path | None]) -> Array:
        """A zero vector for None."""
        missing = [path for path in dict.fromkeys(paths) if path and path not in self.vector_cache]
        batches = list(batched(missing, IMAGE_BATCH_SIZE, strict=False))
        for batch in track(batches, len(batches)):
            images = [_load_image(path, composite_alpha=self.version > 1) for path in batch]
            self.vector_cache |= zip(batch, self._embed(images), strict=True)
        return np.stack([self.vector_cache[path] for path in paths])

    @stage("images")
    def encode(self, records: Records, items: Array) -> Array:
        return self.encode_files(image_paths(records, items))

    def save(self, directory: Path) -> None:
        self.model.save_pretrained(directory)
        if self.processor:
            self.processor.save_pretrained(directory)
