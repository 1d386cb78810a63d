from sixc_core.data.durations import SECOND

TRUE_BOOT = 1_800_000_000 * SECOND


class FakeSystem:
    """A machine's clocks, moved by hand. Its wall clock starts in 1970, as on a Pi without a battery."""

    def __init__(self, booted=TRUE_BOOT, *, synchronised=False, kernel_boot="a"):
        self.booted = booted
        self.now = 5 * SECOND
        self.is_synchronised = synchronised
        self.boot_id = kernel_boot
        self.error = 0
        """Added to the wall clock."""

    def advance(self, seconds):
        self.now += round(seconds * SECOND)

    def true_time(self):
        return self.booted + self.now

    def ticks(self):
        return self.now

    def wall(self):
        return self.error + (self.true_time() if self.is_synchronised else self.now)

    def synchronised(self):
        return self.is_synchronised

    def kernel_boot(self):
        return self.boot_id
