"""Models work out from the recorded tables what the program's objects were, and what was ordered with what."""
