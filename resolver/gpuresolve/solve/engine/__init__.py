"""A generic dependency resolver on top of resolvelib. It imports nothing else of gpuresolve.

resolvelib runs first, and its answer is verified. It revises a pin without undoing what followed
from it, so on a graph with cycles it can miss a solution or return a broken one, and its proof that
there is none can take exponential time. Then `backjumping` searches the same provider.
"""
