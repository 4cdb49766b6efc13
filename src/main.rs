fn main() -> std::process::ExitCode {
    rooftrace::run_cli()
}
