"""Listens to events: stats, log, signals, report and summary."""
