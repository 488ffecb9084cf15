"""Building blocks. Images are (batch, height, width, channels).

Parameters are float32, and a layer computes in the type of its input.
"""
