"""What can happen to a machine. Its handlers get its row as it was before."""


class Inviting:
    """A gateway: a device is about to get a join token for its site. A handler may refuse that."""


class Admitted:
    """It has joined, perhaps in the place of another of its name."""


class Moved:
    """A device has joined another site."""


class Revoked:
    """As of the context's time. It comes again after each event of a revoked device's backlog."""


class Deleting:
    """The rows that refer to it are about to be deleted."""
