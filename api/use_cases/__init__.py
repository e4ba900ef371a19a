"""The parts of `Study`, a module for each kind of work.

A method imports what is slow to load when it is called, so that a quick command stays quick.
"""
