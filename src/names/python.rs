//! Python frames, as the profiler spells them: `model.py(31): forward` and `nn.Module: Linear_3`.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (BuiltinFrame, Starts(&["<built-in"])),
    (ModuleFrame, Starts(&[MODULE])),
    (ForwardFunction, Ends(&["): forward"])),
    (TorchFrame, Starts(&["torch/"])),
    (TorchFrame, Has(&["/torch/"])),
    (
        CompilerFrame,
        All(&[
            Has(&["triton/"]),
            Ends(&["): compile", "): _bench", "): _init_handles"]),
        ]),
    ),
    (
        CompilerFrame,
        Has(&["torch/utils/cpp_extension.py(", "flashinfer/jit/"]),
    ),
    (
        UserFrame,
        All(&[
            Has(&["): "]),
            Not(&Tagged(ModuleFrame)),
            Not(&Test(is_plumbing)),
        ]),
    ),
];

const MODULE: &str = "nn.Module: ";

fn is_plumbing(frame: &str) -> bool {
    const PLUMBING: [&str; 8] = [
        "rooftrace/_recording/",
        "torch/",
        "triton/",
        "contextlib.py",
        "functools.py",
        "threading.py",
        "runpy.py",
        "<frozen",
    ];
    PLUMBING
        .iter()
        .any(|part| frame.starts_with(part) || frame.contains(&format!("-packages/{part}")))
}

/// The frame of a module that only TorchScript's hierarchy names.
pub(crate) fn module_frame(class: &str, attribute: &str) -> String {
    format!("{MODULE}{class} ({attribute})")
}

/// `nn.Module: Linear_3` gives `Linear_3`. A module known only by its `forward` loses the file's
/// folder.
pub(crate) fn module_title(frame: &str) -> &str {
    match frame.strip_prefix(MODULE) {
        Some(module) => module,
        None if ForwardFunction.fits(frame) => without_folder(frame),
        None => frame,
    }
}

/// `nn.Module: Linear_3` and `Linear_3` give `Linear`.
pub(crate) fn module_class(name: &str) -> &str {
    let name = name.strip_prefix(MODULE).unwrap_or(name);
    match (name.split_once(" ("), name.rsplit_once('_')) {
        (Some((class, _)), _) => class,
        (_, Some((class, count))) if count.bytes().all(|byte| byte.is_ascii_digit()) => class,
        _ => name,
    }
}

/// A module's class, or a function's name; with its file where the name alone says nothing.
pub(crate) fn frame_title(frame: &str) -> &str {
    match frame.rsplit_once("): ") {
        Some((_, "forward" | "<module>" | "<lambda>" | "<listcomp>" | "__call__")) => {
            without_folder(frame)
        }
        Some((_, function)) => function,
        None => module_class(frame),
    }
}

pub(crate) fn without_folder(frame: &str) -> &str {
    frame.rsplit('/').next().unwrap_or(frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "<built-in method linear of type object at 0x7f>",
                &[BuiltinFrame],
                &[UserFrame],
            ),
            ("nn.Module: Linear_3", &[ModuleFrame], &[UserFrame]),
            (
                "torch/nn/modules/linear.py(124): forward",
                &[ForwardFunction, TorchFrame],
                &[UserFrame],
            ),
            (
                "lib/python3.11/site-packages/triton/runtime/jit.py(330): <lambda>",
                &[],
                &[UserFrame],
            ),
            (
                "triton/runtime/autotuner.py(135): _bench",
                &[CompilerFrame],
                &[UserFrame],
            ),
            (
                "rooftrace/_recording/patches.py(33): watched",
                &[],
                &[UserFrame],
            ),
            (
                "train.py(31): step",
                &[UserFrame],
                &[ForwardFunction, TorchFrame],
            ),
        ]);
    }

    #[test]
    fn frames_shorten_to_what_a_reader_knows() {
        assert_eq!(
            ["nn.Module: Linear_3", &module_frame("Linear", "fc")].map(module_class),
            ["Linear"; 2]
        );
        assert_eq!(
            module_title("src/model.py(31): forward"),
            "model.py(31): forward"
        );
        assert_eq!(
            ["src/model.py(9): rotate", "nn.Module: Mlp_0"].map(frame_title),
            ["rotate", "Mlp"]
        );
    }
}
