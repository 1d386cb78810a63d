"""The gateway's HTTPS port: enrolment, the local page and the metrics."""
