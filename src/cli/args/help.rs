//! Keeps the help short. The top level lists the commands by the question that they answer, and a
//! command's `-h` leaves out the options that all commands share.

use super::Cli;
use clap::{Arg, Command, CommandFactory};
use std::ffi::OsString;

/// Each question, with the commands that answer it.
const GROUPS: [(&str, &[&str]); 7] = [
    ("What should I fix?", &["summary", "explain", "whatif"]),
    (
        "What does the run wait for?",
        &["path", "host", "gaps", "comms"],
    ),
    (
        "Where do time and memory go?",
        &["ops", "kernels", "steps", "stacks", "memory"],
    ),
    ("What changed?", &["diff"]),
    ("What can I send on?", &["report", "plot", "annotate"]),
    ("What is in an archive?", &["batch", "merge"]),
    ("What else is there?", &["devices", "skill", "completions"]),
];

const POINTER_TO_SHARED_OPTIONS: &str =
    "--help also lists the shared options, such as --format, --top, --step, --module and --time.";

/// The command line's definition, with the help that these `arguments` ask for.
pub(in crate::cli) fn command_for(arguments: &[OsString]) -> Command {
    let mut command = Cli::command();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{{all-args}}{{after-help}}",
        list_of_commands(&command)
    );
    let has_flag = |flag: &str| arguments.iter().any(|word| word == flag);
    let wants_short_help = has_flag("-h") || arguments.len() < 2;
    let asks_for_help = has_flag("--help") || arguments.get(1).is_some_and(|word| word == "help");
    if wants_short_help || asks_for_help {
        // The template lists the commands. Hiding them otherwise would lose clap's suggestions.
        command = command
            .help_template(template)
            .mut_subcommands(|subcommand| subcommand.hide(true));
    }
    if wants_short_help {
        command = with_pointer(command.mut_args(hidden_if_shared)).mut_subcommands(with_pointer);
    }
    command
}

fn list_of_commands(command: &Command) -> String {
    let heading = command.get_styles().get_header();
    let mut text = String::new();
    for (question, names) in GROUPS {
        text += &format!("{heading}{question}{heading:#}\n");
        for subcommand in names
            .iter()
            .filter_map(|name| command.find_subcommand(name))
        {
            let about = subcommand.get_about().unwrap_or_default();
            text += &format!("  {:<12} {about}\n", subcommand.get_name());
        }
        text.push('\n');
    }
    text
}

fn hidden_if_shared(option: Arg) -> Arg {
    let is_shared = option.is_global_set();
    option.hide(is_shared)
}

fn with_pointer(command: Command) -> Command {
    let examples = command.get_after_help().unwrap_or_default();
    let text = format!("{examples}\n\n{POINTER_TO_SHARED_OPTIONS}");
    command.after_help(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group_and_has_two_examples() {
        let command = Cli::command();
        let grouped: Vec<&str> = GROUPS
            .iter()
            .flat_map(|(_, names)| *names)
            .copied()
            .collect();
        assert_eq!(grouped.len(), command.get_subcommands().count());
        for subcommand in command.get_subcommands() {
            let name = subcommand.get_name();
            assert!(grouped.contains(&name), "{name}");
            let examples = subcommand.get_after_help().unwrap_or_default().to_string();
            assert_eq!(examples.matches("\n  rooftrace ").count(), 2, "{name}");
        }
    }
}
