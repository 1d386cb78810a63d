"""The messages of both links. Each is a version byte and a MessagePack array (docs/protocol.md)."""

from contextlib import suppress
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec.structs import force_setattr

from sixc_core.data import extensible
from sixc_core.data.batch import Layout
from sixc_core.data.events import Int63, Name, Nanoseconds, Severity, Text
from sixc_core.data.extensible import Extensible
from sixc_core.errors import DamagedError, NewerFormatError
from sixc_core.protocol.deployment import MAX_DEPLOYED_BYTES, Digest, ModelOrder, ModelState, mark_of
from sixc_core.protocol.parcel import Lane, Parcel
from sixc_core.protocol.recall import Checkpoint, RowCounts
from sixc_core.rules.site_rule import Assignment, SiteRule
from sixc_core.runtime.clock import Anchor

VERSION = 1
LAST_TAG = 12
MAX_MESSAGE_BYTES = 1024 * 1024
MAX_FRAME_PARCELS = 2048
MAX_FRAME_CELLS = 1_000_000
"""Times and values, once unpacked."""
# A full frame has room for one more parcel and its layout, so whatever a gateway accepts can leave it.
MAX_BODY_BYTES = MAX_LAYOUT_BYTES = 256 * 1024
MAX_PIECE_BYTES = 64 * 1024
MAX_FOUND_DEVICES = 1000
"""Other vendors' devices at one site."""
SET_ASIDE_FAULT = "set aside"
LOCAL_CONFIG = "local"
"""A device's version while the cloud's config is out of action. Whichever the cloud wants differs from it."""

Ticks = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=MAX_DEPLOYED_BYTES)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Action = Literal["set", "release", "reset", "capture"]
Holding = Literal["", "bulk", "live"]
"""The highest lane that a spent budget keeps in the outbox."""
SensorState = Literal["live", "recording", "ended"]
"""A `recording` keeps its own times. Either kind has `ended` once it has delivered everything."""


class Queue(msgspec.Struct, frozen=True, array_like=True):
    """What an outbox holds beyond the readings that are on their way in the normal course."""

    size_bytes: Int63 = 0
    age_s: Int63 = 0


class Control(msgspec.Struct, frozen=True, omit_defaults=True):
    """An output, and who decides its level."""

    name: Name
    dimmable: bool = False
    decided_by: Name = "safe"
    """`safe`, `rule`, `manual` or `interlock`, or a newer sixc's word."""
    rule: Name = ""


class Applied(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far a machine has come with one part of its `Desired`. The versions of that part tell."""

    running: Name = ""
    refused: Name = ""
    reason: Text = ""
    """Why it was refused."""
    activity: Name = ""
    """What it is doing about a version that is neither yet: `installing` or `on trial`."""
    delay: Text = ""
    """What holds that up."""

    def __post_init__(self) -> None:
        # A machine of commit 276e28b has only `reason` for these, and its gateway passes on no more.
        if not self.activity and not self.refused and self.reason.startswith(("installing", "on trial")):
            activity, _, delay = self.reason.partition(": ")
            force_setattr(self, "activity", activity[:200])
            force_setattr(self, "delay", delay)

    def state_of(self, wanted: str) -> Literal["running", "pending", "refused"]:
        if wanted == self.running:
            return "running"
        return "refused" if wanted == self.refused and (wanted or self.reason) else "pending"

    def refusal_of(self, wanted: str) -> str:
        return self.reason if self.state_of(wanted) == "refused" else ""


class OpenAlert(msgspec.Struct, frozen=True, array_like=True):
    """Enough to make up for an alert whose own start was lost."""

    incident: Int63
    rule: Name
    severity: Severity
    since: Nanoseconds
    message: Text = ""
    advice: Text = ""


class Health(msgspec.Struct, Extensible, frozen=True, omit_defaults=True):
    """The state that a device or gateway reports. Only the newest matters, so it is not queued."""

    run: Int63
    version: Name
    started: Nanoseconds
    clock_exact: bool
    queue: Queue = Queue()
    faults: dict[Name, Text] = {}
    """By sensor, or by part of the program, such as `outbox`."""
    undervoltage: bool = False
    controls: tuple[Control, ...] = ()
    latched: tuple[Name, ...] = ()
    sensors: dict[Name, Name] = {}
    """Each one's `SensorState`, or a newer sixc's word."""
    flush_ns: Int63 = 0
    config: Applied = Applied()
    release: Applied = Applied()
    source: Name = ""
    """For another vendor's device, which runs no agent: the gateway's source that found it."""
    models: dict[Name, ModelState] = {}
    model_orders: Int63 = 0
    """The `mark_of` the orders that `models` answers."""
    firing: dict[Name, tuple[OpenAlert, ...]] | None = None
    """All that this machine has raised and not ended, by `Parcel.device`. None says nothing about them."""
    withheld: tuple[Name, ...] = ()
    """Likewise by device: those with readings that are set aside, or have had to leave the live lane."""
    channels: tuple[Name, ...] | None = None
    """All that the config gives. The gateway keeps this from the cloud."""
    lost: tuple[Name, ...] = ()
    """The channels that a failed sensor or model has left without a value."""
    stopped_rules: dict[Name, Text] = {}
    """Filled in by the gateway: why each of its rules cannot run on this device."""


class Presence(msgspec.Struct, frozen=True, omit_defaults=True):
    online: bool
    health: Health
    clash: bool = False
    """Two machines are using this device's identity."""
    name: Name = ""
    """What a device that a source has found calls itself."""
    retired: bool = False
    """Its source has given its place to another, and no longer expects it."""
    checkpoint: Checkpoint | None = None
    """Set while the device has newer orders than its gateway and the cloud."""


class LinkDay(msgspec.Struct, array_like=True):
    """Bytes on the uplink, with all their headers."""

    day: Annotated[int, msgspec.Meta(ge=0, le=100_000)]
    """Days since 1970, UTC."""
    sent: Int63 = 0
    received: Int63 = 0


class Rejection(msgspec.Struct, frozen=True, array_like=True):
    time: Nanoseconds
    topic: Name
    payload: Name
    """Its beginning."""
    reason: Name


class SourceReport(msgspec.Struct, frozen=True, array_like=True):
    """Messages are counted from the gateway's start."""

    format: Name
    devices: Int63
    accepted: Int63
    rejected: Int63
    latest: Annotated[tuple[Rejection, ...], msgspec.Meta(max_length=10)]


class SiteReport(msgspec.Struct, frozen=True, omit_defaults=True):
    """What changes all the time, and is therefore sent only now and then."""

    days: Annotated[tuple[LinkDay, ...], msgspec.Meta(max_length=64)] = ()
    budget_bytes: Int63 = 0
    holding: Holding = ""
    sources: dict[Name, SourceReport] = {}


class Entrance(msgspec.Struct, frozen=True):
    """Where devices reach a gateway."""

    hosts: Annotated[tuple[Name, ...], msgspec.Meta(max_length=16)]
    mqtt_port: Port
    https_port: Port


class Site(msgspec.Struct, omit_defaults=True):
    """What changed at a site since the last hello of this connection."""

    entrance: Entrance | None = None
    """Set in the first hello, whose `devices` is complete."""
    devices: dict[Name, Presence] = {}
    keepalive_s: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0
    """Set in the first hello: the longest time between two."""
    report: SiteReport | None = None
    firing: list[Int63] | None = None
    """Set in the first hello: the open incidents of the gateway's own rules."""
    checkpoint: Checkpoint | None = None
    """Set in the first hello: the newest that the gateway has."""


class Message(msgspec.Struct, array_like=True):
    pass


class Unknown(Message, Extensible):
    """A kind that a newer sixc has added. It encodes as it came."""

    kind: Annotated[int, msgspec.Meta(gt=LAST_TAG)]
    device: Any = None
    """If its first field is a device's key, a gateway passes it on to that device."""


class Hello(Message, tag=0):
    """Opens a connection, then repeats as the sign of life. Its answer carries the time."""

    ticks: Ticks
    anchor: Anchor
    health: Health | None
    """None if it has not changed."""
    site: Site | None = None
    checkpoint: Checkpoint | None = None
    """From a device: that of the orders which it has."""


class Frame(Message, tag=1):
    number: Int63
    lane: Lane
    parcels: Annotated[list[Parcel], msgspec.Meta(max_length=MAX_FRAME_PARCELS)]
    layouts: list[Layout] = []
    """Those that the parcels cite for the first time on this connection; likewise `anchors`."""
    anchors: list[Anchor] = []


class Welcome(Message, tag=2):
    asked: Ticks
    utc: Ticks
    exact: bool
    synchronised: bool = False
    """Whether this time outvotes a system clock that it has never agreed with."""
    provisional: bool = False
    """The cloud has just booted and its clock is not set yet, so this is only for those that have no time."""
    recall: bool = False
    """The cloud has been restored, and asks for `Recalled` ahead of any frame."""


class Ack(Message, tag=3):
    """The frame is committed, except for the parcels at the `held` positions, which the sender sets aside."""

    number: Int63
    held: list[int] = []
    reasons: dict[Name, Text] = {}
    """By the parcels' `device`, as the sender wrote it."""

    def hold(self, position: int, device: str, reason: object) -> None:
        self.held.append(position)
        self.reasons[device] = str(reason)[:500]


class Roster(Message, tag=4):
    """The devices that may use a site's broker: a password verifier for each key."""

    verifiers: dict[Name, Name]


class ConfigLayer(msgspec.Struct, frozen=True):
    name: Name
    toml: str


class Desired(Message, Extensible, tag=5):
    """What the cloud wants of a device or, with no key, of the gateway. The newest replaces all before."""

    device: Name
    config_version: Name = ""
    layers: tuple[ConfigLayer, ...] = ()
    release: Name = ""
    models: dict[Name, ModelOrder] = {}
    checkpoint: Checkpoint | None = None

    def is_settled(self, health: Health) -> bool:
        """Whether the machine runs or has refused each part, so that a repeat would change nothing."""
        parts = (
            (self.config_version, health.config),
            (self.release or health.release.running, health.release),
            (str(mark_of(self.models)), Applied(str(health.model_orders))),
        )
        return all(applied.state_of(wanted) != "pending" for wanted, applied in parts)


class Deadline(msgspec.Struct, frozen=True, array_like=True):
    """In the ticks of one boot of the receiver."""

    boot: Int63
    ticks: Nanoseconds


class Command(Message, Extensible, tag=6):
    device: Name
    id: Int63
    expires: Nanoseconds
    action: Name
    """An `Action`. A device refuses any other."""
    target: Name
    """An output; for `reset` a rule, and for `capture` a sensor."""
    level: float = 0.0
    hold_s: float | None = None
    """How long a `set` lasts before the rules take over again; None for good."""
    rule: Name = ""
    """The gateway's rule that wants this for `hold_s`. It counts as a rule, and has no result."""
    deadline: Deadline | None = None
    """It takes the place of `expires`."""


class SiteRules(Message, tag=7):
    """The rules that a gateway is to run. The newest replaces all before."""

    rules: tuple[SiteRule, ...] = ()
    devices: dict[Name, Assignment] = {}


class Names(Message, tag=8):
    """What a site's devices are called, by key, and those of its sources' that have been revoked."""

    devices: dict[Name, Name] = {}
    revoked: tuple[Name, ...] = ()


class Watched(Message, tag=9):
    """Someone has the page of one of the site's devices open, so readings should not wait."""

    until: Nanoseconds


class Fetch(Message, tag=10):
    """Asks for part of a model file. Only a machine that is ordered to have it gets an answer."""

    digest: Digest
    offset: Offset
    size_bytes: Annotated[int, msgspec.Meta(ge=1, le=MAX_PIECE_BYTES)]
    doubtful: bool = False
    """The last copy failed its hash, so a gateway is to check its own."""


class Piece(Message, tag=11):
    """It may be shorter than was asked. An empty one says that the file cannot be had."""

    digest: Digest
    offset: Offset
    content: Annotated[bytes, msgspec.Meta(max_length=MAX_PIECE_BYTES)]
    problem: Text = ""


class Recalled(Message, tag=12):
    """Part of what a gateway tells a restored cloud."""

    order: bytes = b""
    """One that it keeps, encoded as it came."""
    rows: dict[Name, RowCounts] = {}
    is_last: bool = False


GatewayOrder = SiteRules | Names | Watched
Upward = Hello | Frame | Fetch | Recalled
Downward = Welcome | Ack | Roster | Desired | Command | GatewayOrder | Piece
M = TypeVar("M")


def encode(message: Message) -> bytes:
    return bytes((VERSION,)) + msgspec.msgpack.encode(message)


class Reader(Generic[M]):
    def __init__(self, decoder: "msgspec.msgpack.Decoder[M]") -> None:
        self._decoder = decoder

    def __call__(self, raw: bytes) -> M | Unknown:
        if not 0 < len(raw) <= MAX_MESSAGE_BYTES:
            raise DamagedError(f"a message of {len(raw)} bytes is outside the limit of {MAX_MESSAGE_BYTES}")
        if raw[0] > VERSION:
            raise NewerFormatError(
                f"a message has protocol {raw[0]}, and this sixc speaks {VERSION}: upgrade it"
            )
        try:
            return extensible.decode(self._decoder, raw[1:])
        except (ValueError, RecursionError) as error:
            with suppress(ValueError, RecursionError):
                return extensible.decode(msgspec.msgpack.Decoder(Unknown), raw[1:])
            raise DamagedError(f"a message does not decode: {error}") from None


read_upward: Reader[Upward] = Reader(msgspec.msgpack.Decoder(Upward))
read_downward: Reader[Downward] = Reader(msgspec.msgpack.Decoder(Downward))
