"""A log of any size as batches of whole workspaces, each small enough to hold in memory.

`in_place` and `spilling` are the two ways to gather a workspace's rows; `survey` settles them.
"""
