//! Layers against PyTorch's and fastai's, and their initial values.

use tapetum::models::{SimpleCnn, fastai_head, small_resnet};
use tapetum::nn::{
    AdaptiveAvgPool2d, AvgPool2d, BatchNorm, Conv2d, ConvLayer, ConvTranspose2d, DropPath, Dropout, Flatten,
    Gelu, Init, Lambda, LayerNorm, Linear, MaxPool2d, Mode, Module, Relu, Reshape, Residual, Sequential,
    Silu, sequential,
};
use tapetum_tensor::{Device, Tensor, Window, set_seed};

use crate::support::{assert_close, bits, fixture};

#[test]
fn layers_take_pytorchs_weights_and_give_its_outputs() {
    Device::reference().scope(|| {
        let ConvLayer { convolution, norm, activation } = ConvLayer::new(4, 3, 3).stride(2);
        let layers: [(_, Box<dyn Module>); _] = [
            ("conv", Box::new(Conv2d::with_window(4, 6, Window::new(3), 2).stride(2).padding(2).dilation(2))),
            ("transposed", Box::new(ConvTranspose2d::new(4, 2, 3).stride(2).padding(1).output_padding(1))),
            ("linear", Box::new(Linear::new(6, 3))),
            ("batch_norm", Box::new(BatchNorm::new(4))),
            ("layer_norm", Box::new(LayerNorm::new(6))),
            ("channel_norm", Box::new(LayerNorm::new(4).over_channels().epsilon(0.01))),
            (
                "pools",
                Box::new(sequential![
                    MaxPool2d::new(2).stride(1),
                    AvgPool2d::new(2),
                    AdaptiveAvgPool2d::new(1),
                    Flatten
                ]),
            ),
            ("activations", Box::new(sequential![Gelu, Silu, Dropout::new(0.5), Relu])),
            ("conv_layer", Box::new(sequential![convolution, norm, activation])),
            ("head", Box::new(fastai_head(4, 3))),
        ];
        let fixture = fixture("layers");
        for (name, mut layer) in layers {
            layer.load_weights(&fixture.under(name).under("weights")).unwrap();
            let output = layer.forward(&fixture["input"], Mode::Eval);
            assert_close(name, &output, &fixture.under(name)["output"], 1e-6);
        }
    });
}

#[test]
fn initial_weights_have_the_stated_spread() {
    let (fan_in, fan_out) = (32.0 * 9.0, 128.0 * 9.0);
    let cases = [
        (Init::PyTorch, 1.0 / (3.0 * fan_in), true),
        (Init::KaimingUniform, 2.0 / fan_in, true),
        (Init::KaimingNormal, 2.0 / fan_in, false),
        (Init::KaimingNormalFanOut, 2.0 / fan_out, false),
        (Init::XavierUniform, 2.0 / (fan_in + fan_out), true),
        (Init::XavierNormal, 2.0 / (fan_in + fan_out), false),
    ];
    for (init, variance, uniform) in cases {
        let standard = Conv2d::new(32, 128, 3).init(init).weight.detach() / f32::sqrt(variance);
        // Four standard errors of 36,864 draws.
        assert!(standard.mean().item().unwrap().abs() < 0.021, "{init:?}");
        assert!((standard.variance().item().unwrap() - 1.0).abs() < 0.03, "{init:?}");
        assert_eq!(standard.abs().max().item().unwrap() < 1.733, uniform, "{init:?}");
    }
    let largest_bias = Linear::new(100, 2000).bias.unwrap().abs().max().item().unwrap();
    assert!((0.099..=0.1).contains(&largest_bias));
}

#[test]
fn the_seed_decides_the_initial_weights() {
    let [first, again, other] = [1, 1, 2].map(|seed| {
        set_seed(seed);
        bits(&Linear::new(3, 2).weights())
    });
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[test]
fn only_training_drops_elements_and_moves_statistics() {
    let model = sequential![BatchNorm::new(2), Dropout::new(0.5)];
    let (before, input) = (bits(&model.weights()), Tensor::rand(&[32, 2]) + 1.0);
    let zeros = |mode| model.forward(&input, mode).equal(0.0).sum().item().unwrap();
    assert_eq!(zeros(Mode::Eval), 0.0);
    assert_eq!(bits(&model.weights()), before);
    assert!(zeros(Mode::Train) > 0.0);
    assert_ne!(bits(&model.weights()), before);
}

#[test]
fn closures_reshapes_and_skips_are_layers() {
    let model = sequential![Reshape::new(&[1, 2, 2]), Residual::new(Lambda::new(|input| input * 2.0))];
    let output = model.forward(&Tensor::ones(&[3, 4]), Mode::Eval);
    assert_close("output", &output, &Tensor::full(&[3, 1, 2, 2], 3.0), 0.0);
}

#[test]
fn a_drop_path_drops_whole_items_and_keeps_the_mean() {
    let output = DropPath::new(0.25).forward(&Tensor::ones(&[2000, 2, 3]), Mode::Train);
    let items = output.to_vec().unwrap();
    assert!(items.chunks(6).all(|item| item == [0.0; 6] || item == [1.0 / 0.75; 6]));
    assert!((output.mean().item().unwrap() - 1.0).abs() < 0.05);
}

#[test]
fn small_networks_fit_their_images() {
    let cnn = SimpleCnn::new(&[3, 8, 5]).kernels(&[5, 1]).strides(&[1, 2]).batch_norm().build();
    let summary = cnn.summary(&[2, 3, 9, 9]).unwrap();
    let outputs: Vec<_> =
        summary.rows.iter().map(|row| (&*row.name, row.output.as_deref().unwrap())).collect();
    assert_eq!(
        outputs,
        [("0.convolution", &[2, 8, 9, 9][..]), ("0.norm", &[2, 8, 9, 9]), ("1.convolution", &[2, 5, 5, 5])]
    );
    assert_eq!(small_resnet(1, 10).summary(&[2, 1, 28, 37]).unwrap().output, [2, 10]);
}

#[test]
fn the_summary_counts_as_fastais_does() {
    let mut model = Sequential::new();
    for widths in [1, 8, 16, 32, 16, 10].windows(2) {
        model.push(Conv2d::new(widths[0], widths[1], 3).stride(2).padding(1));
        model.push(BatchNorm::new(widths[1]));
    }
    let summary = model.then(Flatten).summary(&[128, 1, 28, 28]).unwrap();
    assert_eq!((summary.parameters(), summary.trainable(), summary.output), (12_126, 12_126, vec![128, 10]));
}
