"""A generic dependency resolver. It imports nothing else of gpuresolve.

resolvelib solves a graph that has no cycle. On one that may have cycles it can miss a solution or
return a broken one, and it forgets what each conflict taught. There `backjumping` searches instead.
"""
