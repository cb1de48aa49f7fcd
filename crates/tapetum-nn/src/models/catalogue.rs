//! The architectures that have a name, and the weights that short names stand for.

use super::architecture::Family::{self, ConvNeXt, EfficientNet, MobileNetV3, ResNet, Vit};
use super::{
    Architecture, ConvNeXtLayout, EfficientNetLayout, MobileNetV3Layout, ResNetLayout, VitDialect, VitLayout,
};

// Licences, by the hub's identifiers.
const APACHE: &str = "apache-2.0";
const BSD: &str = "bsd-3-clause";

/// The short names.
pub(super) const SHORT_NAMES: &[Architecture] = &[
    Architecture::new("resnet18", ResNet(ResNetLayout::RESNET18)).published("timm/resnet18.tv_in1k", BSD),
    Architecture::new("resnet34", ResNet(ResNetLayout::RESNET34)).published("timm/resnet34.tv_in1k", BSD),
    Architecture::new("resnet50", ResNet(ResNetLayout::RESNET50)).published("timm/resnet50.a1_in1k", APACHE),
    Architecture::new("resnet101", ResNet(ResNetLayout::RESNET101))
        .published("timm/resnet101.a1_in1k", APACHE),
    Architecture::new("resnet152", ResNet(ResNetLayout::RESNET152))
        .published("timm/resnet152.a1_in1k", APACHE),
    Architecture::new("convnext_tiny", ConvNeXt(ConvNeXtLayout::TINY))
        .published("timm/convnext_tiny.fb_in22k", APACHE),
    Architecture::new("dinov2_small", dinov2(VitLayout::SMALL)).published("facebook/dinov2-small", APACHE),
    Architecture::new("dinov2_base", dinov2(VitLayout::BASE)).published("facebook/dinov2-base", APACHE),
    Architecture::new("vit_tiny", Vit(VitLayout::TINY))
        .published("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", APACHE),
    Architecture::new("vit_base", Vit(VitLayout::TRANSFORMERS))
        .published("google/vit-base-patch16-224", APACHE),
    Architecture::new("efficientnet_b0", EfficientNet(EfficientNetLayout::B0))
        .published("timm/efficientnet_b0.ra_in1k", APACHE),
    Architecture::new("mobilenetv3_large_100", MobileNetV3(MobileNetV3Layout::LARGE))
        .published("timm/mobilenetv3_large_100.ra_in1k", APACHE),
    Architecture::new("mobilenetv3_small_100", MobileNetV3(MobileNetV3Layout::SMALL))
        .published("timm/mobilenetv3_small_100.lamb_in1k", APACHE),
    Architecture::new("small_resnet", Family::SmallResNet),
    Architecture::new("medium_resnet", Family::MediumResNet),
];

/// timm's names for the other sizes of these families.
pub(super) const OTHER_SIZES: &[Architecture] = &[
    Architecture::new("convnext_atto", slim_convnext(40, 6)),
    Architecture::new("convnext_femto", slim_convnext(48, 6)),
    Architecture::new("convnext_pico", slim_convnext(64, 6)),
    Architecture::new("convnext_nano", slim_convnext(80, 8)),
    Architecture::new("convnext_small", deep_convnext(96)),
    Architecture::new("convnext_base", deep_convnext(128)),
    Architecture::new("convnext_large", deep_convnext(192)),
    Architecture::new("convnext_xlarge", deep_convnext(256)),
    Architecture::new("vit_tiny_patch16_224", Vit(VitLayout::TINY)),
    Architecture::new("vit_tiny_patch16_384", Vit(VitLayout::TINY.patches(16, 384))),
    Architecture::new("vit_small_patch8_224", Vit(VitLayout::SMALL.patches(8, 224))),
    Architecture::new("vit_small_patch16_224", Vit(VitLayout::SMALL)),
    Architecture::new("vit_small_patch16_384", Vit(VitLayout::SMALL.patches(16, 384))),
    Architecture::new("vit_small_patch32_224", Vit(VitLayout::SMALL.patches(32, 224))),
    Architecture::new("vit_small_patch32_384", Vit(VitLayout::SMALL.patches(32, 384))),
    Architecture::new("vit_base_patch8_224", Vit(VitLayout::BASE.patches(8, 224))),
    Architecture::new("vit_base_patch16_224", Vit(VitLayout::BASE)),
    Architecture::new("vit_base_patch16_384", Vit(VitLayout::BASE.patches(16, 384))),
    Architecture::new("vit_base_patch32_224", Vit(VitLayout::BASE.patches(32, 224))),
    Architecture::new("vit_base_patch32_384", Vit(VitLayout::BASE.patches(32, 384))),
    Architecture::new("vit_large_patch16_224", Vit(VitLayout::LARGE)),
    Architecture::new("vit_large_patch16_384", Vit(VitLayout::LARGE.patches(16, 384))),
    Architecture::new("vit_large_patch32_224", Vit(VitLayout::LARGE.patches(32, 224))),
    Architecture::new("vit_large_patch32_384", Vit(VitLayout::LARGE.patches(32, 384))),
    Architecture::new("vit_small_patch14_dinov2", Vit(VitLayout::SMALL.dinov2())),
    Architecture::new("vit_base_patch14_dinov2", Vit(VitLayout::BASE.dinov2())),
    Architecture::new("vit_large_patch14_dinov2", Vit(VitLayout::LARGE.dinov2())),
    Architecture::new("efficientnet_b1", efficientnet(1.0, 1.1)),
    Architecture::new("efficientnet_b2", efficientnet(1.1, 1.2)),
    Architecture::new("efficientnet_b3", efficientnet(1.2, 1.4)),
    Architecture::new("efficientnet_b4", efficientnet(1.4, 1.8)),
    Architecture::new("efficientnet_b5", efficientnet(1.6, 2.2)),
    Architecture::new(
        "mobilenetv3_large_075",
        MobileNetV3(MobileNetV3Layout { large: true, widening: 0.75 }),
    ),
    Architecture::new(
        "mobilenetv3_small_075",
        MobileNetV3(MobileNetV3Layout { large: false, widening: 0.75 }),
    ),
    Architecture::new(
        "mobilenetv3_small_050",
        MobileNetV3(MobileNetV3Layout { large: false, widening: 0.5 }),
    ),
];

const fn dinov2(layout: VitLayout) -> Family {
    Vit(VitLayout { dialect: VitDialect::Dinov2, layer_scale: Some(1.0), ..layout.dinov2() })
}

const fn slim_convnext(width: usize, third_depth: usize) -> Family {
    ConvNeXt(ConvNeXtLayout {
        convolution_weights: true,
        ..ConvNeXtLayout::doubling(width, [2, 2, third_depth, 2])
    })
}

const fn deep_convnext(width: usize) -> Family {
    ConvNeXt(ConvNeXtLayout::doubling(width, [3, 3, 27, 3]))
}

const fn efficientnet(widening: f64, deepening: f64) -> Family {
    EfficientNet(EfficientNetLayout { widening, deepening })
}
