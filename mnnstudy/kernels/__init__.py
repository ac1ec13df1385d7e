"""Triton kernels for many networks of one shape, each with its own number of samples.

Maps are G x B x H x W x C: group, sample, row, column, channel. `counts_G` is on the device, and
says how many of a group's B samples are in use. The rest are neither read nor written, so they cost
no time, and one CUDA graph serves any load.
"""
