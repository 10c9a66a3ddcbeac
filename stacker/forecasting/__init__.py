"""Forecasts of many series: finding their time axis and keys, and arithmetic on their history."""
