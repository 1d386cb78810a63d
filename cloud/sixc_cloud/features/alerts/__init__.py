"""Alerts, and what surrounds them: silence, rules made in the browser, mutes and notifications."""
