"""Such a model is trained elsewhere. Wrapping names its outputs."""

from collections.abc import Sequence

from sixc_core.data.batch import MAX_CHANNELS
from sixc_core.data.names import check_part_name
from sixc_core.errors import ConfigError
from sixc_models.runtime.metadata import Scaling
from sixc_models.runtime.network import Network
from sixc_models.tasks.custom.head import CustomSpec

_SKIPPED = "_"


def wrap_head(network: Network, scaling: Scaling, names: Sequence[str]) -> CustomSpec:
    size = network.output_size
    names = names or (["output"] if size == 1 else [f"output_{n + 1}" for n in range(size)])
    kept = {check_part_name(name): n for n, name in enumerate(names) if name != _SKIPPED}
    if (
        len(names) > size
        or not 1 <= len(kept) <= MAX_CHANNELS
        or len(kept) + names.count(_SKIPPED) < len(names)
    ):
        raise ConfigError(
            f"the model gives {size:,} values: name up to {min(size, MAX_CHANNELS):,} of them with "
            f"--outputs, each differently and in order, with {_SKIPPED} for one to leave out"
        )
    return CustomSpec(scaling, tuple(kept), tuple(kept.values()))
