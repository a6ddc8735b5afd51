fn main() -> std::process::ExitCode {
    vend::run(std::env::args_os())
}
