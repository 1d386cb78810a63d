"""The folder in which a tier runs."""

from pathlib import Path

from sixc_core.errors import ConfigError
from sixc_core.runtime.folders import default_folder


def folder_of(tier: str, given: Path | None) -> Path:
    """Never another tier's, whose identity and queue it would take for its own."""
    from sixc_core.trust.identity import IdentityFile

    folder = given or default_folder(tier)
    if folder.is_dir() and (identity := IdentityFile(folder).load()):
        owner = "device" if identity.gateway else "gateway"
        if owner != tier:
            raise ConfigError(
                f"{folder} belongs to the {owner} {identity.admission.name}: give the {tier} its own --data"
            )
    return folder
