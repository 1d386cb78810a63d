"""What it takes to make the outputs safe without the agent: after it was killed, and while the Pi boots."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from sixc_core.data.config import Place, Table, located
from sixc_core.errors import StorageError
from sixc_core.runtime.ram_copies import ram_copy, write_or_keep_in_ram
from sixc_core.runtime.stored import read_stored, spare_of
from sixc_device.config.plan import DeviceSettings, Plan, load_outputs
from sixc_device.drivers.coil import wait_for_closed_coils

log = logging.getLogger(__name__)

VERSION = 1
_OUTPUTS = "outputs.json"
# The service's installer has the firmware apply this file at boot.
_BOOT_LEVELS = "boot-levels.json"


class _Record(msgspec.Struct):
    version: int
    outputs: dict[str, Table]


def record_outputs(folder: Path, plan: Plan) -> None:
    """Before they are claimed. By the time of a crash, device.toml may be half edited or say other things."""
    tables = {name: _plain(plan.settings.outputs[name]) for name in plan.outputs}
    for file in (folder / _OUTPUTS, spare_of(folder / _OUTPUTS)):
        _write(file, _Record(VERSION, tables))


def record_boot_levels(folder: Path, plan: Plan) -> None:
    """After they are claimed, so that a pin which belongs to something else never reaches the firmware."""
    high = {
        pin: (output.safe >= 1) != output.active_low  # firmware has no PWM: a level between counts as off
        for output in plan.outputs.values()
        for pin in output.pins()
    }
    _write(folder / _BOOT_LEVELS, high)


def has_record(folder: Path) -> bool:
    """Whether an agent has ever had this folder."""
    return (folder / _OUTPUTS).exists() or spare_of(folder / _OUTPUTS).exists()


def recorded_outputs(folder: Path) -> dict[str, Table]:
    """The settings of each output that the agent last had."""
    file = ram_copy(folder / _OUTPUTS) or folder / _OUTPUTS
    try:
        record = read_stored(file, _Record, VERSION)
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot read {file}: {error}") from None
    return record.outputs if record else {}


def make_safe(folder: Path) -> dict[str, str]:
    """Drive each output that the agent last had to its safe level, and give its problem, if any."""
    outputs, file = recorded_outputs(folder), folder / _OUTPUTS
    # All at once: a Modbus device that does not answer must not hold up the others.
    with ThreadPoolExecutor(len(outputs) or 1) as pool:
        jobs = {name: pool.submit(_drive, name, table, file) for name, table in outputs.items()}
    wait_for_closed_coils()
    return {name: str(job.exception() or "") for name, job in jobs.items()}


def _drive(name: str, table: Table, file: Path) -> None:
    load_outputs(DeviceSettings(outputs={name: table}), file)[name].open().close()


def _plain(table: Table) -> Table:
    """Without the notes of which layer each value came from."""
    return {
        key: _plain(value) if isinstance(value, dict) else located(value, Place(Path()))[0]
        for key, value in table.items()
    }


def _write(file: Path, value: object) -> None:
    try:
        write_or_keep_in_ram(file, msgspec.json.encode(value))
    except OSError as error:
        log.warning("cannot write %s (%s), so a crash may leave an output unsafe", file, error)
