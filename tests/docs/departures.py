"""Every way in which the tests depart from the manual's letter. What is not listed here runs as written."""

import re

# By a pattern in a command or a block. Of a command, `sixc` is still parsed and `make` rehearsed.
NOT_RUN = {
    r"^make (demo|test)": "it installs into the checkout, and CI is inside `make test`",
    r"^make renode": "CI runs it as a step of its own",
    r"^python3 -m venv|^pip install": "it takes minutes; tests/system/test_install.py installs the extras",
    r"^sudo (apt-get|cat) ": "it needs root on the host",
    r"^import tensorflow|^import litert_torch": "the converters are gigabytes that sixc does not depend on",
    r"proxy_pass": "it needs nginx",
    r"^\*\*\* Settings": "it is a copy of a suite that `make renode` runs",
}

# In this order, in each command. `{names}` are the reader's values; `{port}` is a new one each time.
REPLACED = {
    # The installers need root and systemd, so they only show what they would do, and to an empty folder.
    r"sudo pipx run --no-cache --spec SOURCE (sixc \w+ install)": r"\1 --dry-run --root card",
    r"^\.venv/bin/sixc": "sixc",
    # What the reader fills in.
    r"^echo TOKEN": "echo {join_token}",
    r"--data DIR": "--data other-cloud",
    r"/var/lib/sixc-cloud": "cloud-data",
    r"^sixc ack \d+": "sixc ack {alert}",
    # Other hosts, and ports that are open to them or that another test could hold.
    r"https://cloud\.example\.org(:8443)?|http://127\.0\.0\.1:8000": "{url}",
    r"127\.0\.0\.1:8000": "{listen}",
    r"postgresql://\S+": "{new_database}",
    r"sixc (demo|solo|cloud run)(?!.*--listen)": r"\g<0> --listen 127.0.0.1:{port}",
    r"sixc (solo|gateway run)": r"\g<0> --mqtt 127.0.0.1:{port} --http 127.0.0.1:{port}",
    # The trial of a config, and the wait for one on a site that is offline.
    r"sixc config push .*--tag \w+": r"\g<0> --trial 1s",
    r"sixc upgrade [\d.]+ --tag \w+": r"\g<0> --no-wait",
    # Minutes of recording. The quick start then trains on a minute of the same pump that is made beforehand.
    r"--for 1m -o healthy\.csv": "--for 1s -o brief.csv",
    r"(sixc device record .*--for) \d+m": r"\1 3s",
}

# What the reader types when a command asks.
ANSWERS = {
    r"^sixc login": "{token}",
    r"^sixc user add": "correct horse battery",
    r"^sixc notify add": "{webhook}",
    r"^sixc delete": "y",
}


def reason_not_to_run(text):
    return next((reason for pattern, reason in NOT_RUN.items() if re.search(pattern, text)), None)
