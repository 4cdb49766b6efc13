//! The `rooftrace` command. All of its work is done by the library, in `cli/`.

fn main() -> std::process::ExitCode {
    rooftrace::run_cli()
}
