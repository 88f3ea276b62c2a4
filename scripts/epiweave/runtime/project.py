"""A validated project, with the accessors that rules use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from epiweave.errors import InputError
from epiweave.genome.feature_space import FeatureSpace
from epiweave.io.input_formats import MATRIX_FORMATS
from epiweave.runtime.checks.project import check_project
from epiweave.runtime.pairing import find_paired_assays
from epiweave.runtime.sample_sheet import (
    Sample,
    list_assays,
    read_sample_sheet,
    require_existing_path,
)
from epiweave.runtime.settings.validation import complete_settings, get_setting, read_settings
from epiweave.runtime.settings.yaml_literals import restore_spellings
from epiweave.runtime.subset import select_inherited_settings, select_subset_samples
from epiweave.settings import ProjectSettings

CONFIG_FILE = "config/config.yaml"


def should_load_config_file(command_line: Mapping[str, Any]) -> bool:
    """Return False if `CONFIG_FILE` is absent, or is the demo's and `samples` is overridden."""
    if not Path(CONFIG_FILE).exists():
        if not command_line:
            hint = "Run from the project directory, or create one with `epiweave init`"
            raise InputError(Path.cwd(), f"this directory has no {CONFIG_FILE}", hint)
        return False
    is_demo = read_settings(Path(CONFIG_FILE)).get("demo")
    return not (is_demo and "samples" in command_line)


@dataclass(frozen=True)
class Project:
    settings: ProjectSettings
    samples: list[Sample]

    @classmethod
    def load(
        cls,
        config: Mapping[str, Any],
        command_line: Mapping[str, Any] | None = None,
        config_files: Sequence[Path | str] = (),
    ) -> Project:
        overrides = restore_spellings(command_line or {}, config_files)
        config = select_inherited_settings(restore_spellings(config, config_files), overrides)
        settings = complete_settings(config)
        sheet = require_existing_path(settings["samples"], "Setting samples")
        samples = select_subset_samples(settings, read_sample_sheet(sheet, demo=settings["demo"]))
        check_project(settings, samples, config)
        return cls(settings, samples)

    @property
    def assays(self) -> list[str]:
        return list_assays(self.samples)

    @property
    def paired_assays(self) -> list[str]:
        return find_paired_assays(self.samples)

    def get_samples(self, assay: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.assay == assay]

    def get_sample_keys(self, assay: str) -> list[str]:
        return [sample.key for sample in self.get_samples(assay)]

    def get_sample(self, assay: str, key: str) -> Sample:
        return self._by_key[assay, key]

    @cached_property
    def _by_key(self) -> dict[tuple[str, str], Sample]:
        return {(sample.assay, sample.key): sample for sample in self.samples}

    def is_matrix(self, assay: str) -> bool:
        return any(sample.format in MATRIX_FORMATS for sample in self.get_samples(assay))

    def get_spaces(self, assay: str) -> dict[str, FeatureSpace]:
        if self.is_matrix(assay):
            return {"matrix": {"kind": "matrix"}}
        upstream = {"genes": {"upstream": 5_000}, "promoters": {"upstream": 2_000}}
        configured_spaces = get_setting(self.settings, f"{assay}.spaces")
        return {
            name: upstream.get(space["kind"], {}) | space
            for name, space in configured_spaces.items()
        }

    def get_main_space(self, assay: str) -> str:
        return next(iter(self.get_spaces(assay)))

    def select_settings(self, *names: str) -> dict[str, object]:
        """Return the settings with the dotted `names`, keyed by their last component.

        A rule depends only on the settings that it selects.
        """
        return {name.split(".")[-1]: get_setting(self.settings, name) for name in names}

    def get_sample_settings(self, assay: str, key: str, section: str) -> dict[str, object]:
        """Return `section` of the assay's settings, with the sample's sample sheet overrides."""
        overrides = self.get_sample(assay, key).overrides
        shared = get_setting(self.settings, f"{assay}.{section}").items()
        return {name: overrides.get(name, value) for name, value in shared if name != "keep"}

    def get_optional_path(self, name: str) -> str | list[str]:
        """Return the path in setting `name`, or `[]`, which Snakemake treats as no input."""
        path = get_setting(self.settings, name)
        return str(Path(path).expanduser()) if path else []
