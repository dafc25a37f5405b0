"""Typed recipe settings, read from a TOML file and overrides."""

import math
import tomllib
from collections.abc import Mapping
from typing import ClassVar

from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from sigray.errors import UsageError
from sigray.io.storage import parse_storage_path, read_bytes


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The settings of every recipe. The field names are public, and are stored in manifests.

    Attributes:
        epochs: The length of each stage, in passes over the training data.
        steps: The length of each stage, in optimizer steps. If neither `steps` nor `epochs` is set,
            the recipe's default applies.
        rate: A learning rate that overrides each stage's default.
        seed: The seed of weight initialization and batch sampling.
        init: The location of a model to fine-tune.
        pretrained: Whether a new network starts from ImageNet weights.
        keep_duplicates: Whether to keep images with identical pixels.
        checkpoint_steps: The number of steps between checkpoints.
    """

    CHECKPOINT_INDEPENDENT_FIELDS: ClassVar[tuple[str, ...]] = ("checkpoint_steps",)
    """The fields that can change without invalidating a checkpoint."""

    epochs: PositiveFloat | None = None
    steps: PositiveInt | None = None
    rate: PositiveFloat | None = None
    seed: NonNegativeInt = 0
    init: str | None = None
    pretrained: bool = True
    keep_duplicates: bool = False
    checkpoint_steps: PositiveInt = 100

    def compute_step_count(self, batches_per_epoch: float, worker_count: int, default: int) -> int:
        """Return the number of steps of a stage, given that each worker takes a batch per step."""
        if self.steps or not self.epochs:
            return self.steps or default
        return math.ceil(self.epochs * batches_per_epoch / worker_count)


class BatchSettings(Settings, frozen=True):
    """The settings of recipes whose default batch size is chosen for a CPU.

    Attributes:
        batches: The batch size of each worker, as a multiple of the default.
    """

    batches: PositiveInt = 1


def read_settings[SettingsT: Settings](
    settings_class: type[SettingsT], config_path: str | None, overrides: Mapping[str, object]
) -> SettingsT:
    """Read and validate a recipe's settings.

    Args:
        settings_class: The recipe's settings class.
        config_path: The local path or S3 URI of a TOML file, if any.
        overrides: Values that replace the file's. Either of `epochs` and `steps` replaces both.

    Raises:
        UsageError: The file is not TOML, or a setting is unknown or has an invalid value.
    """
    try:
        content = read_bytes(parse_storage_path(config_path)) if config_path else b""
        values = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{config_path} is not TOML in UTF-8: {error}") from error
    if overrides.keys() & (length_fields := {"epochs", "steps"}):
        values = {name: value for name, value in values.items() if name not in length_fields}
    try:
        settings = settings_class.model_validate(values | dict(overrides))
    except ValidationError as error:
        detail = error.errors()[0]
        name = detail["loc"][0]
        if detail["type"] == "extra_forbidden":
            fields = ", ".join(settings_class.model_fields)
            raise UsageError(f"This recipe has no setting {name!r}. It has: {fields}.") from None
        raise UsageError(f"{name} cannot be {detail['input']!r}. {detail['msg']}.") from None
    if settings.epochs and settings.steps:
        raise UsageError(f"Set epochs={settings.epochs:g} or steps={settings.steps}, not both.")
    return settings
