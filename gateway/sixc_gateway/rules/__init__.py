"""The rules that a gateway runs: those made in the browser, and those of gateway.toml."""
