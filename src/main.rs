fn main() -> std::process::ExitCode {
    sledger::cli::main()
}
