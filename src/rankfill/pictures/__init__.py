"""The picture model: groups of similar patches are nearly low-rank, where a picture is not.

Pictures are (planes, height, width) float32 arrays here, and holes are boolean arrays like them.
"""
