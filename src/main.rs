// The system's allocator takes a page fault for every 4 KiB of columns, which is a sixth of the time of a large report.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    sledger::cli::main()
}
