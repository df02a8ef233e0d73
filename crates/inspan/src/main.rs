use std::process::ExitCode;

fn main() -> ExitCode {
    inspan::main()
}
