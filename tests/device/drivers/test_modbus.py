import asyncio
import os
import select
import threading
import tty
from contextlib import contextmanager
from math import isnan

import pytest
from pymodbus.client import ModbusTcpClient
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import Command
from sixc_device.drivers import coil
from sixc_device.drivers.hardware import HardwareError

from support.ports import free_port
from support.waiting import wait_for

HOLDING = [2301, 0xFF38, 0x4366, 0x199A, 0x199A, 0x4366, 0x0001, 0x0002, 0x3412, 0x8000]


def meter(unit=1, action=None):
    tables = (
        [SimData(0, values=[True] * 16, datatype=DataType.BITS)],
        [SimData(0, values=[False, True] * 8, datatype=DataType.BITS)],
        [SimData(0, values=HOLDING, datatype=DataType.REGISTERS)],
        [SimData(100, values=[unit, 0, 0, 7], datatype=DataType.REGISTERS)],
    )
    return SimDevice(unit, tables, action=action)


@contextmanager
def serving(make):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start():
        server = make()
        await server.serve_forever(background=True)
        return server

    server = asyncio.run_coroutine_threadsafe(start(), loop).result(30)
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Tcp:
    def __init__(self):
        self.port = free_port()
        self.link = f'{{ host = "127.0.0.1", tcp_port = {self.port}, timeout = "5s" }}'
        self.requests = []

    def up(self, action=None):
        def note(sending, packet):
            if not sending:
                self.requests.append(packet[7:].hex())
            return packet

        address = ("127.0.0.1", self.port)
        return serving(lambda: ModbusTcpServer(meter(1, action), address=address, trace_packet=note))

    def coil(self, address):
        with ModbusTcpClient("127.0.0.1", port=self.port) as client:
            return client.read_coils(address).bits[0]


@pytest.fixture
def tcp(monkeypatch):
    monkeypatch.setattr(coil.Coil, "retry_s", 0.02)
    monkeypatch.setattr(coil.Coil, "verify_every_s", 0.05)
    return Tcp()


def test_types_word_orders_and_scaling_in_few_requests(rig, tcp):
    with tcp.up():
        rig.start(f"""
            [sensors.meter]
            driver = "modbus"
            link = {tcp.link}
            every = "1h"
            [sensors.meter.channels]
            scaled = {{ address = 0, scale = 0.1, unit = "V" }}
            signed = {{ address = 1, type = "int16" }}
            real = {{ address = 2, type = "float32" }}
            swapped = {{ address = 4, type = "float32", words = "low_first" }}
            long = {{ address = 6, type = "uint32" }}
            flag = {{ address = 7, bit = 1 }}
            bytes = {{ address = 8, swap_bytes = true }}
            absent = {{ address = 9, type = "int16", missing = -32768 }}
            energy = {{ address = 100, table = "input", type = "uint64" }}
            running = {{ address = 3, table = "discrete" }}
        """)
        values = rig.first("meter")
    assert isnan(values.pop("absent"))
    assert values == {
        "scaled": 230.1, "signed": -200, "real": 230.1, "swapped": 230.1, "long": 65538, "flag": 1,
        "bytes": 0x1234, "energy": 2**48 + 7, "running": 1,
    }  # fmt: skip
    assert tcp.requests == ["0200030001", "030000000a", "0400640004"]


def test_polling_outlives_an_outage_and_a_wrong_address_is_explained(rig, tcp):
    rig.start(f"""
        sensors.meter = {{ driver = "modbus", link = {tcp.link}, every = "30ms", channels.volts.address = 0 }}
        sensors.wrong = {{ driver = "modbus", link = {tcp.link}, channels.volts.address = 40001 }}
    """)
    for _ in range(2):
        wait_for(lambda: "cannot connect" in rig.pipeline.faults.get("meter", ""))
        with tcp.up():
            rig.wait("meter.volts", len(rig.sent("meter.volts")) + 2)
            wait_for(lambda: "40001 is holding register 0" in rig.pipeline.faults.get("wrong", ""))


@contextmanager
def null_modem(terminal):
    """Gives a second port, wired to the terminal."""
    master, slave = os.openpty()
    tty.setraw(slave)
    done = threading.Event()

    def relay():
        while not done.is_set():
            for end in select.select([master, terminal.master], [], [], 0.05)[0]:
                os.write(master + terminal.master - end, os.read(end, 256))

    thread = threading.Thread(target=relay)
    thread.start()
    try:
        yield os.ttyname(slave)
    finally:
        done.set()
        thread.join()
        os.close(master)
        os.close(slave)


def test_devices_share_an_rtu_line_with_one_that_is_dead(rig, terminal):
    sensors = [
        f"""
        [sensors.m{unit}]
        driver = "modbus"
        every = "50ms"
        channels.id = {{ address = 100, table = "input" }}
        link = {{ port = "{terminal.path}", baud = 115200, id = {unit}, timeout = "200ms" }}
        """
        for unit in (1, 2, 9)
    ]
    options = {"baudrate": 115200, "ignore_missing_devices": True}
    with (
        null_modem(terminal) as port,
        serving(lambda: ModbusSerialServer([meter(1), meter(2)], port=port, **options)),
    ):
        rig.start("\n".join(sensors))
        assert f"Modbus device 9 at {terminal.path}" in rig.fault("m9")
        assert set(rig.wait("m1.id", 3)) == {1}
        assert set(rig.wait("m2.id", 3)) == {2}
        rig.sensors.keep_only({})


def switch_on(rig):
    rig.pipeline.execute(Command("", 1, 0, "set", "pump", 1))


def test_coil_starts_safe_follows_is_put_back_and_ends_safe(rig, tcp):
    with tcp.up():
        rig.start(f"outputs.pump = {{ coil = 2, link = {tcp.link} }}")
        wait_for(lambda: not tcp.coil(2))
        switch_on(rig)
        wait_for(lambda: tcp.coil(2))
        with ModbusTcpClient("127.0.0.1", port=tcp.port) as other:
            other.write_coil(2, False)
        wait_for(lambda: tcp.coil(2))
        rig.pipeline.close()
        assert not tcp.coil(2)
        assert tcp.coil(1)


def test_slow_coil_holds_up_no_pin(rig, tcp, mock_pins):
    entered, released = threading.Event(), threading.Event()

    async def stall(*_):
        entered.set()
        await asyncio.to_thread(released.wait, 30)

    with tcp.up(stall):
        rig.start(f"""
            sensors.button = {{ driver = "gpio", pin = 27 }}
            outputs.pump = {{ coil = 2, link = {tcp.link} }}
            outputs.lamp.pin = 17
            rules.go = {{ when = "button", set = {{ pump = true, lamp = true }} }}
        """)
        assert entered.wait(30)
        rig.wait("button")
        mock_pins.pin(27).drive_low()
        assert mock_pins.pin(17).state
        assert len(tcp.requests) == 1
        released.set()
        wait_for(lambda: "050002ff00" in tcp.requests)
        rig.pipeline.close()


def test_unreachable_coil_is_a_fault_until_it_follows(rig, tcp):
    rig.start(f"outputs.pump = {{ coil = 2, link = {tcp.link}, active_low = true }}")
    switch_on(rig)
    assert "cannot connect" in rig.fault("pump")
    with tcp.up():
        wait_for(lambda: rig.alerts() == [("sensor:pump", True), ("sensor:pump", False)])
        assert not tcp.coil(2)
        rig.pipeline.close()


def test_coil_with_an_impossible_host_is_only_a_fault(rig):
    rig.start('outputs.pump = { coil = 2, link.host = ".." }')
    assert rig.fault("pump")


def test_opening_a_coil_returns_only_once_it_is_safe(rig, tcp):
    settings = rig.load(f"outputs.pump = {{ coil = 2, link = {tcp.link} }}").outputs["pump"]
    with pytest.raises(HardwareError, match="cannot connect"):
        settings.open()
    with tcp.up():
        opened = settings.open()
        assert not tcp.coil(2)
        opened.close()
        coil.wait_for_closed_coils()


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("outputs.a = { coil = 1 }", "either `pin`, or `coil` and `link`"),
        ("outputs.a = { coil = 1, link = {} }", "either `host`"),
        ('outputs.a = { coil = 1, link.host = "a", pwm_hz = 5 }', "needs a pin"),
        ('[outputs]\na = { coil = 1, link.host = "a" }\nb = { coil = 1, link.host = "a" }', "already used"),
        (
            '[outputs]\na = { coil = 1, link.port = "/x" }\n'
            'b = { coil = 2, link = { port = "/x", baud = 1200 } }',
            "already used by outputs.a, for Modbus at 9600 8N1",
        ),
        ('sensors.a = { driver = "modbus", link.host = "a", channels = {} }', "1 to 1024 channels"),
        (
            'sensors.a = { driver = "modbus", link.host = "a", channels.b = { address = 1, bit = 16 } }',
            "no bit",
        ),
        ('sensors.a = { driver = "modbus", link.host = "a", channels.Volts.address = 1 }', "write 'volts'"),
    ],
)
def test_wrong_config_is_explained(rig, toml, message):
    with pytest.raises(ConfigError, match=message):
        rig.load(toml)


def test_changed_link_setting_does_not_move_a_coil(rig, tcp):
    toml = f"outputs.pump = {{ coil = 2, link = {tcp.link} }}"
    with tcp.up():
        rig.start(toml)
        wait_for(lambda: not tcp.coil(2))
        switch_on(rig)
        wait_for(lambda: tcp.coil(2))
        tcp.requests.clear()
        rig.apply(toml.replace('"5s"', '"4s"'))
        wait_for(
            lambda: tcp.requests.count("050002ff00") >= 2, "the old writer's last word, and the new one's"
        )
        assert "0500020000" not in tcp.requests
        rig.pipeline.close()
