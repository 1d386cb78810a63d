"""Alerts, and what surrounds them: silence, rules made in the browser, mutes and notifications."""

from sixc_cloud.features.alerts.incidents import AlertStatus, list_alerts, publish_alert, record_alert

__all__ = ["AlertStatus", "list_alerts", "publish_alert", "record_alert"]
