"""Requests that wait in the scheduler, in a queue for each origin."""
