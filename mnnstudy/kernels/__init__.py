"""Faster forms of PyTorch's layers: `small_maps` for the CPU, and the rest in Triton for a GPU.

Those take many networks of one shape at once. Their maps are G x B x H x W x C: group, sample, row,
column, channel. `counts_G` is on the device, and says how many of a group's B samples are in use.
The rest are neither read nor written, so they cost no time, and one CUDA graph serves any load.
"""
