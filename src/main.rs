fn main() -> std::process::ExitCode {
    sandbook::main()
}
