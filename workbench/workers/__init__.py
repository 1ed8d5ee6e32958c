"""Starts, pools and ends the worker processes in which jobs run."""
