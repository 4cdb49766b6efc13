//! Python frames, as the profiler spells them: `model.py(31): forward` and `nn.Module: Linear_3`.

use super::Library;
use super::Pattern::*;
use super::Tag::*;
use rustc_hash::FxHashSet;
use std::sync::LazyLock;

pub(super) const NAMES: Library = &[
    (BuiltinFrame, Starts(&["<built-in"])),
    (ModuleFrame, Starts(&[MODULE])),
    (ForwardFunction, Ends(&["): forward"])),
    (ExplicitCollection, Is(&["<built-in function collect>"])),
    (GarbageCollection, Tagged(ExplicitCollection)),
    (GarbageCollection, Is(&["Python GC"])),
    (
        ProfilerFrame,
        All(&[
            Has(&["torch/profiler/profiler.py("]),
            Ends(&[
                "): step",
                "): start",
                "): stop",
                "): start_trace",
                "): stop_trace",
                "): __enter__",
                "): __exit__",
            ]),
        ]),
    ),
    (EmptyCache, Ends(&["): empty_cache", "_emptyCache>"])),
    (
        WorkerControl,
        All(&[
            Has(&["utils/data/dataloader.py("]),
            Ends(&["): _get_iterator", "): _shutdown_workers"]),
        ]),
    ),
    (
        TensorConstructor,
        Starts(&[
            "<built-in method tensor of",
            "<built-in method as_tensor of",
        ]),
    ),
    (
        TracebackFrame,
        All(&[Has(&["torch/fx/traceback.py("]), Ends(&["): format_stack"])]),
    ),
    (
        WorkerStart,
        All(&[Tagged(WorkerControl), Ends(&["_get_iterator"])]),
    ),
    (BlockingFrame, Tagged(BuiltinFrame)),
    (
        BlockingFrame,
        Ends(&[
            "): wait",
            "): poll",
            "): select",
            "): get",
            "): join",
            "): recv",
            "): recv_multipart",
            "): accept",
            "): read",
            "): sleep",
        ]),
    ),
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

/// Packages that only carry the user's calls.
const PLUMBING_PACKAGES: &str = "torch triton rooftrace";

/// The modules of Python's own library that a running program is likely to be inside.
const STANDARD_LIBRARY: &str = "_collections_abc _strptime _weakrefset abc argparse ast asyncio base64 bisect \
    codecs collections concurrent contextlib contextvars copy copyreg csv ctypes dataclasses datetime decimal dis \
    encodings enum fnmatch fractions functools genericpath glob gzip hashlib heapq http importlib inspect io json \
    linecache logging multiprocessing numbers operator os pathlib pickle posixpath pprint queue random re runpy \
    selectors shutil signal socket ssl statistics string subprocess tarfile tempfile textwrap threading tokenize \
    traceback types typing urllib uuid warnings weakref zipfile";

static PACKAGES_OF_OTHERS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    let plumbing = PLUMBING_PACKAGES.split_whitespace();
    plumbing
        .chain(STANDARD_LIBRARY.split_whitespace())
        .collect()
});

/// Whether a frame is not in the user's code. The profiler gives a file's path from the folder of
/// `sys.path` that holds it, so the path begins with the file's package.
fn is_plumbing(frame: &str) -> bool {
    let path = frame
        .rsplit_once("-packages/")
        .map_or(frame, |(_, path)| path);
    let package = path.split(['/', '.']).next().unwrap_or_default();
    let is_in_pythons_folder = path.starts_with('/') && path.contains("/lib/python3");
    let is_generated = ["<frozen", "<eval_with_key>", "<string>"]
        .iter()
        .any(|start| frame.starts_with(start))
        || super::inductor::is_generated_file(frame);
    PACKAGES_OF_OTHERS.contains(package) || is_in_pythons_folder || is_generated
}

/// `models/bert.py(364): forward` gives `forward (bert.py:364)` or, with the `class` of its module,
/// `Attention.forward (bert.py:364)`. It is `None` for a name that is no function's frame.
pub(crate) fn frame_in_words(frame: &str, class: Option<&str>) -> Option<String> {
    let (place, function) = frame.rsplit_once("): ")?;
    let (path, line) = place.rsplit_once('(')?;
    let file = without_folder(path);
    match class {
        Some(class) if function == "forward" => Some(format!("{class}.forward ({file}:{line})")),
        _ => Some(format!("{function} ({file}:{line})")),
    }
}

/// `models/bert.py(364): forward` gives `models/bert.py:364`.
pub(crate) fn frame_source(frame: &str) -> Option<String> {
    let (place, _) = frame.rsplit_once("): ")?;
    let (path, line) = place.rsplit_once('(')?;
    Some(format!("{path}:{line}"))
}

/// The shorter names under which a user may know a function's frame, such as `forward`, `bert.py:364`
/// and `forward (bert.py:364)`. A name that is no function's frame has none.
pub(crate) fn spellings_of_frame(frame: &str) -> Vec<String> {
    let (Some((_, function)), Some(source)) = (frame.rsplit_once("): "), frame_source(frame))
    else {
        return Vec::new();
    };
    let mut spellings = vec![
        function.to_owned(),
        without_folder(&source).to_owned(),
        without_folder(frame).to_owned(),
        super::without_noise(frame),
        source,
    ];
    spellings.extend(frame_in_words(frame, None));
    spellings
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
