/// Parsing makes many small values on all cores, on which the C library's allocator spends a third
/// of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    vend::run(std::env::args_os())
}
