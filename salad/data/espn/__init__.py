"""Readers for the injuries, probable goalies and prices that ESPN publishes."""
