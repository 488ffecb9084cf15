"""ImageNet networks, whose layers carry timm's names."""

from chestxai_jax.backbones import densenet, efficientnet, inception, inception_resnet, resnet, vgg, xception
from chestxai_jax.backbones.base import Architecture, Backbone

ARCHITECTURES: dict[str, Architecture] = {
    "densenet121": densenet.DENSENET_121,
    "densenet169": densenet.DENSENET_169,
    "densenet201": densenet.DENSENET_201,
    "efficientnet_b7": efficientnet.EFFICIENTNET_B7,
    "efficientnetv2_s": efficientnet.EFFICIENTNET_V2_S,
    "inception_resnet_v2": inception_resnet.INCEPTION_RESNET_V2,
    "inception_v3": inception.INCEPTION_V3,
    "resnet18": resnet.RESNET_18,
    "resnet50": resnet.RESNET_50,
    "vgg16": vgg.VGG_16,
    "xception": xception.XCEPTION,
}

__all__ = ["ARCHITECTURES", "Architecture", "Backbone"]
