"""Runs the rules under the user's settings, and makes a report of what they found."""
