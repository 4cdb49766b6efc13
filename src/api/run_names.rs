//! Names the runs of a comparison.

use crate::error::{Error, Result};
use crate::units::counted;

/// Fails unless the user named every run, or none.
pub(crate) fn check_names(given: &[String], run_count: usize) -> Result<()> {
    if given.is_empty() || given.len() == run_count {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} given for {}; give one for each run, in their order",
        counted(given.len(), "name"),
        counted(run_count, "run")
    )))
}

/// The names that the user gave or, without any, a name for each run that no other has. `runs` has
/// the short name and the path of each.
pub(crate) fn run_names(given: &[String], runs: &[(&str, &str)]) -> Result<Vec<String>> {
    check_names(given, runs.len())?;
    if !given.is_empty() {
        return Ok(given.to_vec());
    }
    let mut names = Vec::new();
    for &(name, path) in runs {
        let namesakes = runs.iter().filter(|(other, _)| *other == name);
        let other_paths: Vec<&str> = namesakes
            .map(|&(_, path)| path)
            .filter(|&other| other != path)
            .collect();
        if other_paths.is_empty() {
            names.push(name.to_owned());
        } else {
            names.push(telling_end(path, &other_paths).to_owned());
        }
    }
    Ok(names)
}

/// The shortest end of `path`, in whole components, with which none of the `others` ends.
fn telling_end<'a>(path: &'a str, others: &[&str]) -> &'a str {
    let path = path.trim_end_matches(['/', '\\']);
    let mut ends = path
        .rmatch_indices(['/', '\\'])
        .map(|(slash, _)| &path[slash..]);
    let is_telling = |end: &&str| {
        !others
            .iter()
            .any(|other| other.trim_end_matches(['/', '\\']).ends_with(end))
    };
    ends.find(is_telling).map_or(path, |end| &end[1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_one_name_are_told_apart_by_their_folders() {
        let runs = [
            ("t", "/data/old/t.json"),
            ("t", "/data/new/t.json"),
            ("u", "/data/u.json"),
        ];
        assert_eq!(
            run_names(&[], &runs).unwrap(),
            ["old/t.json", "new/t.json", "u"]
        );
        assert!(run_names(&["only".to_owned()], &runs).is_err());
    }
}
