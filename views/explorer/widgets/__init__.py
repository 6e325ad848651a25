"""Widgets that know nothing of HIP. Each draws only what is on screen."""
