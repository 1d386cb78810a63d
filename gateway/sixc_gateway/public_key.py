"""Prints the public half of the key in a file, which it makes on first use. A joining gateway runs this."""

import sys
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sixc_core.errors import SixcError
from sixc_core.trust.keys import private_key

if __name__ == "__main__":
    try:
        key = private_key(Path(sys.argv[1]))
    except SixcError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
