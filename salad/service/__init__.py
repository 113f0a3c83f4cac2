"""The unattended service: scheduled forecasts, notifications and health checks."""
