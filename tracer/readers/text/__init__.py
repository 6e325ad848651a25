"""What the readers of text logs share: decoding, launchers' prefixes, and the processes that lines belong to."""
