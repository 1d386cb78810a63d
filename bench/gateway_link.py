"""How long an alert waits behind a backlog on a slow link."""

from bench.measuring import report, scratch_site

from support.backlog import alerts_behind_a_backlog


def main() -> None:
    with scratch_site() as site:
        delays_s = [delay_s for delay_s, _ in alerts_behind_a_backlog(site, alerts=5)]
    report("alert behind an hour's backlog at 20 kB/s, worst of 5", f"{max(delays_s):.2f} s", "2 s")


if __name__ == "__main__":
    main()
