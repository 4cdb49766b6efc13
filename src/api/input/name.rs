//! Shortens the path of a trace to its name.

/// The endings of a trace's name, from the outermost inwards, as in `model.pt.trace.json.gz`.
const ENDINGS: [&str; 7] = [
    ".gz",
    ".zst",
    ".sqlite",
    ".nsys-rep",
    ".json",
    ".trace",
    ".pt",
];

/// A file's name without its folder and endings.
pub(crate) fn short_name(path: &str) -> &str {
    let path_without_slash = path.trim_end_matches('/');
    let mut name = path_without_slash
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(path);
    for ending in ENDINGS {
        name = name.strip_suffix(ending).unwrap_or(name);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn a_short_name_has_no_folder_and_no_endings() {
        assert_eq!(short_name("runs/host_1.pt.trace.json.gz"), "host_1");
        assert_eq!(short_name(r"C:\runs\v1.2.json"), "v1.2");
        assert_eq!(short_name("runs/job/"), "job");
    }
}
