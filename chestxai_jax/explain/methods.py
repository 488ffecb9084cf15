"""The kinds of heat map, for code that must name them without importing JAX."""

GRAD_CAM, GRAD_CAM_PLUS_PLUS, ATTENTION = METHODS = "gradcam", "gradcam++", "attention"
