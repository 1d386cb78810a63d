"""The Pi's buses that the installer can switch on."""

from enum import StrEnum


class Bus(StrEnum):
    I2C = "i2c"
    SPI = "spi"
    ONE_WIRE = "1-wire"
    SERIAL = "serial"
    NONE = "none"
