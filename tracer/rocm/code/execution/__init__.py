"""Runs a kernel's address arithmetic for many waves at once, with the contents of memory unknown.

An unknown value poisons what is computed from it, and an opcode without a rule gives one. So an address is known or
it is not, and is never guessed.
"""
